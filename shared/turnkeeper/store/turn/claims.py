"""What a turn is sent, and what it finds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


class Ticket(NamedTuple):
    """The right to claim a run, good for one claim. It is all that a turn's message carries."""

    run_id: str
    epoch: int
    name: str
    step: int
    queue: str = ""
    """Where to send it."""
    holder: str | None = None
    """The worker that has the run's sessions open."""


@dataclass
class Seen:
    """A run's row as its turn last saw it, and on PostgreSQL the row's version then."""

    row: dict[str, Any]
    version: str | None


class Claim(NamedTuple):
    """A run as its turn found it."""

    id: str
    kind: str
    name: str
    queue: str
    epoch: int
    writes: int
    step: int
    retries: int
    deaths: int
    crashes: int
    mail: int
    turns: int
    checkpoint: dict[str, Any] | None
    waiting_for: list[dict[str, Any]]
    parent_id: str | None
    root_id: str | None
    tenant: str
    labels: dict[str, str]
    thread: str | None
    first_id: str | None
    position: int | None
    trace: str | None
    usage: dict[str, float]
    depth: int
    children: int
    budgeted: bool
    limited: bool
    pinned: bool
    sessions: dict[str, str] | None
    cancel_requested: bool
    """This is the turn that cleans up."""
    latest: Seen

    @classmethod
    def of(cls, row: Mapping[Any, Any], version: str | None = None) -> Claim:
        return cls._make([*(row[name] for name in cls._fields[:-1]), Seen(dict(row), version)])
