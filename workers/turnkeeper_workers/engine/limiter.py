"""What the fleet's limits still allow at one moment."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from datetime import datetime, timedelta

from turnkeeper import times
from turnkeeper.model import Limit
from turnkeeper.store.fleet import limits
from turnkeeper.store.fleet.backlog import FREE, Hold
from turnkeeper.store.fleet.dispatch import Load

_EARLY = timedelta(seconds=0.05)
"""A rate spaces turns evenly. Letting them go this early keeps a high rate from needing a pass for each."""
_LONGEST = timedelta(minutes=1)
"""A deploy can take an agent out from under a limit."""
_LONGEST_FOR_A_TENANT = timedelta(minutes=15)

Read = Callable[[Collection[str]], tuple[dict[str, Limit], dict[str, datetime]]]
"""Gives these subjects' limits and paces."""


class Limiter:
    """It knows only the subjects that it was told to `learn`."""

    def __init__(self, read: Read | None, loads: Iterable[Load], now: datetime) -> None:
        self.new_paces: dict[str, datetime] = {}
        self._read = read
        self._known: set[str] = set()
        self._in_force: dict[str, Limit] = {}
        self._paces: dict[str, datetime] = {}
        self._now = now
        self._in_flight: Counter[str] = Counter()
        for load in loads:
            self._in_flight.update(dict.fromkeys(load.subjects, load.runs))

    def learn(self, *subjects: Iterable[str]) -> None:
        if self._read and (new := set(self._in_flight).union(*subjects) - self._known):
            in_force, paces = self._read(new)
            self._known |= new
            self._in_force |= in_force
            self._paces |= paces

    def applies(self, subjects: list[str]) -> bool:
        return bool(limits.applying(self._in_force, subjects))

    def full(self) -> list[str]:
        """The subjects that have no slot until a turn ends."""
        applying = limits.applying(self._in_force, self._in_flight).items()
        return [subject for subject, limit in applying if limit.concurrency and self._is_full(subject, limit)]

    def hold(self, subjects: list[str]) -> Hold:
        """What keeps a turn with these subjects waiting longest. The end of a turn may free a slot at any time."""
        applying = limits.applying(self._in_force, subjects).items()
        holds = [Hold(subject, until) for subject, limit in applying if (until := self._held_until(subject, limit))]
        return max(holds, key=lambda hold: hold.until, default=FREE)

    def spend(self, subjects: list[str]) -> None:
        self._in_flight.update(subjects)
        for subject, limit in limits.applying(self._in_force, subjects).items():
            if limit.rate:
                start = max(self._paces.get(subject, self._now), self._now)
                self._paces[subject] = self.new_paces[subject] = start + timedelta(seconds=times.interval(limit.rate))

    def _is_full(self, subject: str, limit: Limit) -> bool:
        return limit.concurrency is not None and self._in_flight[subject] >= limit.concurrency

    def _held_until(self, subject: str, limit: Limit) -> datetime | None:
        latest = self._now + (_LONGEST_FOR_A_TENANT if subject.startswith("tenant:") else _LONGEST)
        ends = (
            latest if limit.concurrency == 0 else None,
            times.Hours.parse(limit.hours).next_from(self._now) if limit.hours else None,
            limit.cooldown_until,
            self._paces[subject] - _EARLY if limit.rate and subject in self._paces else None,
        )
        if (end := max(filter(None, ends), default=self._now)) > self._now:
            return min(end, latest)
        return self._now if self._is_full(subject, limit) else None
