"""Durations, rates and running hours, as people write them."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from turnkeeper.errors import InvalidInput

Duration = float | str | timedelta
"""Seconds, or a text such as "90s" or "1h30m"."""

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d+)?) ?(ms|[smhdw]) ?"
_LONGEST = 100 * 365 * 86400


def seconds(duration: Duration, what: str) -> float:
    value = math.nan
    if isinstance(duration, timedelta):
        value = duration.total_seconds()
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        value = duration
    elif isinstance(duration, str) and re.fullmatch(r"\d+(\.\d+)?", duration):
        value = float(duration)
    elif isinstance(duration, str) and re.fullmatch(f"(?:{_PART})+", duration):
        value = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, duration))
    if not 0 <= value <= _LONGEST:
        raise InvalidInput(
            f'{what} must be seconds or a text such as "90s" or "2h", up to 100 years, not {duration!r:.80}.'
        )
    return value


def optional_seconds(duration: Duration | None, what: str) -> float | None:
    return None if duration is None else seconds(duration, what)


def moment(when: Duration | datetime | None, what: str) -> float | datetime | None:
    """Seconds from now, or a time. A time may be written as in ISO 8601."""
    if isinstance(when, str) and re.match(r"\d{4}-", when):
        try:
            when = datetime.fromisoformat(when)
        except ValueError:
            raise InvalidInput(f"{what} is not a time such as 2030-01-31T09:00+01:00: {when!r:.80}.") from None
    if not isinstance(when, datetime):
        return optional_seconds(when, what)
    if when.utcoffset() is None:
        raise InvalidInput(
            f"{what} has no time zone, and workers may be in any. Give one, as in 2030-01-31T09:00+01:00."
        )
    if not 1 < when.year < 9999:  # At either end of the calendar, a time may have no equal in UTC.
        raise InvalidInput(f"{what} must be in the years 2 to 9998, not {when.year}.")
    return when


def interval(rate: str) -> float:
    """The seconds between two turns at a rate such as "100/m" or "5/10s"."""
    match = re.fullmatch(r"([1-9]\d{0,8}) ?/ ?([\d.]*)([smhd])", str(rate))
    if not match or not (period := seconds((match[2] or "1") + match[3], "A rate's period")):
        raise InvalidInput(f'A rate is written like "100/m" or "5/10s", not {rate!r:.80}.')
    return period / int(match[1])


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(f'{name!r:.80} is not a time zone. Use a name such as "Europe/Berlin".') from None


@dataclass(frozen=True)
class Hours:
    start: time
    end: time
    zone: ZoneInfo

    @classmethod
    def parse(cls, text: str) -> Hours:
        clock = r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)"
        match = re.fullmatch(rf"{clock} ?- ?{clock}(?: +(\S+))?", str(text).strip())
        if not match:
            raise InvalidInput(f'Hours are written like "22:00-06:00 Europe/Berlin", not {text!r:.80}.')
        start, end = (time(int(match[group]) % 24, int(match[group + 1])) for group in (1, 3))
        return cls(start, end, zone(match[5] or "UTC"))

    def __contains__(self, when: datetime) -> bool:
        clock = when.astimezone(self.zone).time()
        return self.start <= clock < self.end if self.start < self.end else not self.end <= clock < self.start

    def next_from(self, when: datetime) -> datetime:
        """This moment if it is within them, or else their next start."""
        if when in self:
            return when
        today = when.astimezone(self.zone).date()
        days, folds = (today, today + timedelta(days=1)), (0, 1)  # The clocks may go back over the start.
        starts = (datetime.combine(day, self.start.replace(fold=fold), self.zone) for day in days for fold in folds)
        return min(start for start in (each.astimezone(UTC) for each in starts) if start > when)
