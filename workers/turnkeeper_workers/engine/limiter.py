"""What the fleet's limits still allow at one moment."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from turnkeeper import times
from turnkeeper.model import Limit
from turnkeeper.store.fleet import limits
from turnkeeper.store.fleet.dispatch import Load

_SLOT_SECONDS = 0.25
"""A slot that another worker frees is announced to nobody, so a lane that waits for one looks again."""
_HOURS_SECONDS = 1.0
_EARLY = timedelta(seconds=0.05)
"""A rate spaces turns evenly. Letting them go this early keeps a high rate from needing a pass for each."""


class Limiter:
    def __init__(
        self, in_force: Mapping[str, Limit], paces: dict[str, datetime], loads: Iterable[Load], now: datetime
    ) -> None:
        self.new_paces: dict[str, datetime] = {}
        self._in_force = in_force
        self._paces = paces
        self._now = now
        self._in_flight: Counter[str] = Counter()
        for load in loads:
            self._in_flight.update(dict.fromkeys(load.subjects, load.runs))

    def applies(self, subjects: list[str]) -> bool:
        return bool(limits.applying(self._in_force, subjects))

    def wait(self, subjects: list[str]) -> float:
        """0 if a turn with these subjects may start, or else the seconds after which to ask again."""
        waits = [0.0]
        for subject, limit in limits.applying(self._in_force, subjects).items():
            if limit.concurrency is not None and self._in_flight[subject] >= limit.concurrency:
                waits.append(_SLOT_SECONDS)
            if limit.hours and self._now not in times.Hours.parse(limit.hours):
                waits.append(_HOURS_SECONDS)
            if limit.cooldown_until:
                waits.append((limit.cooldown_until - self._now).total_seconds())
            if limit.rate and subject in self._paces:
                waits.append((self._paces[subject] - _EARLY - self._now).total_seconds())
        return max(waits)

    def spend(self, subjects: list[str]) -> None:
        self._in_flight.update(subjects)
        for subject, limit in limits.applying(self._in_force, subjects).items():
            if limit.rate:
                start = max(self._paces.get(subject, self._now), self._now)
                self._paces[subject] = self.new_paces[subject] = start + timedelta(seconds=times.interval(limit.rate))
