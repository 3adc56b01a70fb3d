"""How a turn ends."""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import Any

from turnkeeper.budget import FOR_A_TURN
from turnkeeper.model import RunError


@dataclass(frozen=True)
class NextTurn:
    """The turn is done, and the next one is due."""


@dataclass(frozen=True)
class Retry:
    """Wait out an error that passes, then take the same turn again. After `limit` retries the run fails."""

    error: RunError
    limit: int
    after: float | None = None
    cool_down: bool = False
    """The provider has asked for less, so all runs on the same account wait with this one."""


@dataclass(frozen=True)
class Wait:
    """Hold no worker until one of the requests that the turn has opened is answered."""


@dataclass(frozen=True)
class OverBudget:
    """A budget for one of these measures said no."""

    measures: tuple[str, ...] = FOR_A_TURN


@dataclass(frozen=True)
class Block:
    """Stand still until an operator acts. `reason` says what to do."""

    reason: str


@dataclass(frozen=True)
class Complete:
    output: Any


@dataclass(frozen=True)
class Fail:
    error: RunError
    output: Any = None


@dataclass(frozen=True)
class CleanedUp:
    """The turn that follows a cancel has left nothing behind."""

    output: Any = None


@dataclass(frozen=True)
class Interrupted:
    """The turn was stopped from outside. What it had stored stands, and nothing is held against the run."""


@dataclass(frozen=True)
class Crashed:
    """The process in which the turn ran alone has died."""

    how: str


Outcome = NextTurn | Retry | Wait | OverBudget | Block | Complete | Fail | CleanedUp | Interrupted | Crashed


def backoff(retries: int, asked_for: float | None) -> float:
    """The seconds to wait after this many retries: from 1, doubling up to 60, or what a server has asked for."""
    return max(min(2.0 ** min(retries, 6), 60) * random.uniform(0.5, 1), min(asked_for or 0, 24 * 3600))


_NAMES = {NextTurn: "continue", OverBudget: "over_budget", CleanedUp: "cleaned_up"}


def name_of(outcome: Outcome) -> str:
    """As metrics, spans and Flower show it."""
    return _NAMES.get(type(outcome)) or type(outcome).__name__.lower()
