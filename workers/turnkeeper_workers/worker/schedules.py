"""Starts runs on a timetable, through Celery beat."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Any, Unpack

from celery import Celery
from celery.beat import BeatLazyFunc
from celery.schedules import BaseSchedule, ParseException, crontab, schedstate

from turnkeeper import starts, times
from turnkeeper.encoding import checked
from turnkeeper.errors import InvalidInput
from turnkeeper_workers.worker.broker import START_QUEUE, TICK_TASK

_LONGEST_GAP_DAYS = 8 * 366  # From one 29 February to the next.


@dataclass(frozen=True)
class Timetable:
    """Its ticks depend on nothing but the clock, so two beats agree on them."""

    cron: str | None
    every: float | None
    timezone: str

    def last_tick(self, now: datetime | None = None) -> float:
        """The latest tick that is not in the future, in Unix seconds."""
        now = now or datetime.now(UTC)
        if self.every:
            return now.timestamp() // self.every * self.every
        assert self.cron
        fields, zone = crontab.from_string(self.cron), times.zone(self.timezone)
        # As in cron, a day of the month and a day of the week are alternatives if both are given.
        _, _, month_days, _, week_days = self.cron.split()
        combine = all if month_days.startswith("*") or week_days.startswith("*") else any
        for back in range(_LONGEST_GAP_DAYS):
            day = now.astimezone(zone).date() - timedelta(back)
            on_day = combine((day.day in fields.day_of_month, day.isoweekday() % 7 in fields.day_of_week))
            if on_day and day.month in fields.month_of_year:
                clock = (time(hour, minute) for hour in fields.hour for minute in fields.minute)
                ticks = (datetime.combine(day, each, zone).timestamp() for each in clock)
                if past := [tick for tick in ticks if tick <= now.timestamp()]:
                    return max(past)
        raise InvalidInput(f"The cron expression {self.cron!r} names a day that never comes.")


class Ticks(BaseSchedule):  # type: ignore[misc]
    def __init__(self, timetable: Timetable) -> None:
        super().__init__()
        self.timetable = timetable

    def is_due(self, last_run_at: datetime) -> Any:
        due = self.timetable.last_tick() > self.maybe_make_aware(last_run_at).timestamp()
        return schedstate(due, min(1.0, (self.timetable.every or 4) / 4))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ticks) and other.timetable == self.timetable

    def __reduce__(self) -> Any:
        return Ticks, (self.timetable,)


def schedule(
    app: Celery,
    name: str,
    agent: str,
    prompt: starts.Prompt = None,
    *,
    cron: str | None = None,
    every: times.Duration | None = None,
    timezone: str = "UTC",
    overlap: bool = False,
    **options: Unpack[starts.StartOptions],
) -> None:
    """Add an entry to the app's beat schedule. A tick starts nothing while the last run is live, unless `overlap`."""
    if (cron is None) == (every is None):
        raise InvalidInput('A schedule needs either cron="0 3 * * *" or every="10m".')
    if "key" in options:
        raise InvalidInput("A schedule starts one run a tick by itself, so it takes no key.")
    timetable = Timetable(cron and " ".join(cron.split()), times.optional_seconds(every, "every"), timezone)
    times.zone(timezone)
    if timetable.every is not None and timetable.every < 1:
        raise InvalidInput("every must be at least 1 second.")
    try:
        timetable.last_tick()
    except (ValueError, ParseException, AssertionError) as error:
        raise InvalidInput(
            f'{cron!r} is not a cron expression of five fields, such as "0 3 * * mon-fri": {error}'
        ) from None
    options["labels"] = {**options.get("labels", {}), "schedule": name}
    start = {"name": agent, "prompt": starts.prompt_data(prompt), "options": checked(options, "A schedule's options")}
    starts.agent_run(agent, prompt, **start["options"])  # Whatever is wrong shows now, and not at the first tick.
    arguments = {"schedule": name, "at": BeatLazyFunc(timetable.last_tick), "overlap": overlap, **start}
    app.add_periodic_task(Ticks(timetable), app.signature(TICK_TASK, kwargs=arguments, queue=START_QUEUE), name=name)
