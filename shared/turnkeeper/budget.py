"""What a run's whole tree may spend."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypedDict

from turnkeeper import times
from turnkeeper.errors import InvalidInput


class Budget(TypedDict, total=False):
    """None lifts a limit."""

    turns: int | None
    tokens: int | None
    usd: float | None
    time: times.Duration | None
    """Time spent in turns and in commands. Waiting is free."""
    attempts: int | None
    """Launches of agents by jobs."""


FOR_A_TURN = ("turns", "tokens", "usd", "time")
FOR_AN_ATTEMPT = (*FOR_A_TURN, "attempts")
FOR_A_COMMAND = ("time",)


def parse(budget: Mapping[str, Any]) -> dict[str, float | None]:
    if not isinstance(budget, Mapping) or budget.keys() - Budget.__annotations__.keys():
        raise InvalidInput(f"A budget is a dict of any of {', '.join(Budget.__annotations__)}, not {budget!r:.80}.")
    return {name: None if amount is None else _amount(name, amount) for name, amount in budget.items()}


def spent(totals: Mapping[str, float]) -> dict[str, float]:
    """Input tokens include the cached ones, so those count once."""
    tokens = totals.get("input_tokens", 0) + totals.get("output_tokens", 0)
    return {
        "turns": totals.get("turns", 0),
        "tokens": tokens,
        "usd": totals.get("usd", 0),
        "time": totals.get("seconds", 0),
        "attempts": totals.get("attempts", 0),
    }


def shortfall(budget: Mapping[str, float], totals: Mapping[str, float]) -> tuple[str, str] | None:
    """The first measure that allows no further request, and why."""
    used = spent(totals)
    unknown = {"tokens": totals.get("unmeasured_requests"), "usd": totals.get("unpriced_requests")}
    for name, amount in budget.items():
        if used[name] >= amount:
            return name, f"its budget for {name} is spent ({_shown(name, used[name])} of {_shown(name, amount)})"
        if unknown.get(name):
            return name, f"its budget for {name} cannot be kept, as the {name} of {unknown[name]} requests are unknown"
    return None


def _shown(name: str, amount: float) -> str:
    return f"{round(amount, 1):.12g} s" if name == "time" else f"{round(amount, 6):.12g}"


def _amount(name: str, amount: Any) -> float:
    if name == "time":
        return times.seconds(amount, "A budget's time")
    try:
        if 0 <= float(amount) < math.inf:
            return float(amount)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidInput(f"A budget's {name} must be a number of at least 0, not {amount!r:.80}.")
