"""Starts runs on a timetable, through Celery beat."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Any, Unpack

from celery import Celery
from celery.beat import BeatLazyFunc
from celery.schedules import BaseSchedule, ParseException, crontab, schedstate
from cronsim import CronSim

from turnkeeper import starts, times
from turnkeeper.encoding import checked
from turnkeeper.errors import InvalidInput
from turnkeeper_workers.kinds.config import name_among
from turnkeeper_workers.worker.app import services
from turnkeeper_workers.worker.broker import START_QUEUE, TICK_TASK
from turnkeeper_workers.worker.tasks import seal_start

_CLOCK_CHANGE = timedelta(hours=2)  # The largest of any zone.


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
        zone = times.zone(self.timezone)
        # Given a zone, cronsim would tick twice in a repeated hour, and move a skipped time to the end of the gap.
        start = now.astimezone(zone).replace(tzinfo=None) + _CLOCK_CHANGE
        ticks = (each.replace(tzinfo=zone).timestamp() for each in CronSim(_expanded(self.cron), start, reverse=True))
        past = (tick for tick in ticks if tick <= now.timestamp())
        last = next(past)
        # A skipped time can tick after one that is later on the clock.
        return max([last, *takewhile(lambda tick: tick > last - _CLOCK_CHANGE.total_seconds(), past)])


def _expanded(cron: str) -> str:
    """Celery's syntax, which has `monday` and `22-2`, as lists of numbers for cronsim."""
    parsed = crontab.from_string(cron)
    fields = parsed.minute, parsed.hour, parsed.day_of_month, parsed.month_of_year, parsed.day_of_week
    # The two days are alternatives unless one starts with a star. `*/99` keeps it, and adds only the first value.
    stars = ("*/99," if written.startswith("*") else "" for written in cron.split())
    return " ".join(star + ",".join(map(str, field)) for star, field in zip(stars, fields, strict=True))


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
    agent: object,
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
    agent = name_among(services[app].agents if app in services else {}, agent)
    options["labels"] = {**options.get("labels", {}), "schedule": name}
    start = {"name": agent, "prompt": starts.prompt_data(prompt), "options": checked(options, "A schedule's options")}
    starts.agent_run(agent, prompt, **start["options"])  # Whatever is wrong shows now, and not at the first tick.
    if app in services and services[app].settings.encryption_keys:
        start = {"sealed": seal_start(services[app].settings, start)}
    arguments = {"schedule": name, "at": BeatLazyFunc(timetable.last_tick), "overlap": overlap, **start}
    app.add_periodic_task(Ticks(timetable), app.signature(TICK_TASK, kwargs=arguments, queue=START_QUEUE), name=name)
