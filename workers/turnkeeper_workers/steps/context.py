"""What a tool can ask of Turnkeeper."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from turnkeeper.errors import TurnkeeperError

UNSAFE_KEY = "turnkeeper_unsafe_to_repeat"
UNSAFE_TO_REPEAT: dict[str, Any] = {UNSAFE_KEY: True}
"""Tool metadata: `@agent.tool(metadata=UNSAFE_TO_REPEAT)`. A call of such a tool is never started twice."""


@dataclass(frozen=True)
class ToolCall:
    """The tool call in progress."""

    run_id: str
    idempotency_key: str
    """The same on every attempt at this call, and different for every other call."""
    state: dict[str, Any]
    """JSON values that the run keeps. The keys that this call changes are stored together with its result."""


current: ContextVar[ToolCall | None] = ContextVar("turnkeeper_call", default=None)


def current_call() -> ToolCall:
    """The call in progress, from a sync or async tool or an output function."""
    if (call := current.get()) is None:
        raise TurnkeeperError("current_call() works only inside a tool of an agent that Turnkeeper is running.")
    return call
