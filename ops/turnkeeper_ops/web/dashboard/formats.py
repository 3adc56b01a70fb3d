"""Numbers, times and values as people read them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json

from turnkeeper import RunInfo, attachments, kinds
from turnkeeper.plans import progress
from turnkeeper.store.run.inspection import Relative
from turnkeeper_ops.cli import output

UNKNOWN = "unknown"
_DEEPEST, _MOST_VALUES = 6, 300
_LITERAL = re.compile(r'(?s)true|false|null|-?\d[\d.eE+-]*|\[\]|\{\}|".*"')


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


def state(run: RunInfo | Relative) -> str:
    """Its status, but that a run is stopping once it is cancelled, and running while its process or its jobs are."""
    if isinstance(run, RunInfo):
        is_stopping, waits = run._is_stopping, {each.kind for each in run.waiting_for}
    else:
        is_stopping, waits = run.cancel_requested, {each["kind"] for each in run.waiting_for}
    is_at_work = run.status == "waiting" and not kinds.of(run).runs_user_code and waits <= {"process", "child", "jobs"}
    return "stopping" if is_stopping else "running" if is_at_work else run.status


def parsed(value: Any) -> Any:
    """Models give a call's arguments, and some tools their results, as JSON in a text."""
    with suppress(ValueError):
        if isinstance(value, str) and value.startswith(("{", "[")):
            return from_json(value, allow_inf_nan=False)
    return value


def is_small(value: Any) -> bool:
    """Whether it can be shown as nested lists."""
    level, count = [value], 0
    for _ in range(_DEEPEST):
        parts = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [each for part in parts for each in part]
        if not level or (count := count + len(level)) > _MOST_VALUES:
            break
    return not level


def scalar(value: Any) -> str:
    """A text that could pass for another value, or that has space at its ends, keeps its quotes."""
    if isinstance(value, str) and value and value.strip(" ") == value and not _LITERAL.fullmatch(value):
        return output.inert(value)
    return json.dumps(value, ensure_ascii=False)


FILTERS: dict[str, Callable[..., Any]] = {
    "amount": count,
    "money": money,
    "duration": duration,
    "relative": relative,
    "shown": shown,
    "whole": output.as_text,
    "editable": lambda value: json.dumps(value, indent=2),
    "colourless": output.plain,
    "state": state,
    "parsed": parsed,
    "is_small": is_small,
    "scalar": scalar,
    "exact": output.inert,
    "said": attachments.text_of,
    "outcome": progress.outcome,
    "landed": progress.landed,
    "short": lambda run_id: run_id[-8:],  # An id begins with its time, so it is the end that tells two apart.
}
