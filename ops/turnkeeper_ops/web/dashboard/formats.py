"""Numbers, times and values as people read them."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from turnkeeper_ops.cli import output

UNKNOWN = "unknown"


def count(number: float | None) -> str:
    if number is None:
        return UNKNOWN
    if number >= 10**6:
        return f"{number / 10**6:,.1f}M"
    return f"{number / 1000:.0f}k" if number >= 100_000 else f"{number:,.0f}"


def money(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    return f"${usd:.4f}" if 0 < usd < 1 else f"${usd:,.2f}"


def duration(seconds: float) -> str:
    for unit, length, least in (("d", 86400, 2), ("h", 3600, 2), ("min", 60, 2), ("s", 1, 10)):
        if seconds >= least * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def relative(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    if abs(seconds) < 10:
        return "just now" if seconds > -1 else "in a moment"
    return f"{duration(seconds)} ago" if seconds > 0 else f"in {duration(-seconds)}"


def shown(value: Any, length: int = 20_000) -> str:
    text = output.as_text(value)
    return text if len(text) <= length else f"{text[:length]}\n… and {len(text) - length:,} more characters"


FILTERS: dict[str, Callable[..., str]] = {
    "amount": count,
    "money": money,
    "duration": duration,
    "relative": relative,
    "shown": shown,
    "whole": output.as_text,
    "editable": lambda value: json.dumps(value, indent=2),
    "colourless": output.plain,
    "short": lambda run_id: run_id[-8:],  # An id begins with its time, so it is the end that tells two apart.
}
