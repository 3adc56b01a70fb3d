"""How a turn ends."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from turnkeeper.model import RunError


@dataclass(frozen=True)
class Continue:
    """The step is done, and the next one is due."""


@dataclass(frozen=True)
class Retry:
    """Wait out an error that passes, then take the same step again. After `limit` retries the run fails."""

    error: RunError
    limit: int
    after: float | None = None


@dataclass(frozen=True)
class Block:
    """Stand still until an operator acts. `reason` says what to do."""

    reason: str
    requests: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Complete:
    output: Any


@dataclass(frozen=True)
class Fail:
    error: RunError


@dataclass(frozen=True)
class Interrupted:
    """The turn was stopped from outside. What it had stored stands, and nothing is held against the run."""


@dataclass(frozen=True)
class Crashed:
    """The process in which the turn ran alone has died."""

    how: str


Outcome = Continue | Retry | Block | Complete | Fail | Interrupted | Crashed
