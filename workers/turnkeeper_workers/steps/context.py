"""What a tool, a step or a workflow can ask about itself."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from turnkeeper.errors import TurnkeeperError
from turnkeeper.starts import new_id

if TYPE_CHECKING:
    from turnkeeper_workers.steps.calls import Call

UNSAFE_KEY = "turnkeeper_unsafe_to_repeat"
UNSAFE_TO_REPEAT: dict[str, Any] = {UNSAFE_KEY: True}
"""Tool metadata: `@agent.tool(metadata=UNSAFE_TO_REPEAT)`. A call of such a tool is never started twice."""


@dataclass(frozen=True)
class ToolCall:
    """The tool call, the step or the workflow's turn in progress."""

    run_id: str
    idempotency_key: str
    """The same on every attempt at this call, and different for every other call."""
    state: dict[str, Any]
    """JSON values that the run keeps. The keys that this call changes are stored together with its result."""
    tenant: str | None = None
    thread: str | None = None
    labels: dict[str, str] = field(default_factory=dict)

    def report_usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        usd: float | None = None,
        model: str | None = None,
    ) -> None:
        """Count one model request toward the run's usage and budgets. Without `usd`, `model` gives the price."""
        tokens = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        cached = {"cache_read_tokens": cache_read_tokens, "cache_write_tokens": cache_write_tokens}
        if not is_alone():
            running("report_usage").report_usage(tokens | cached, usd, model)

    def stream(self, text: str) -> None:
        """Add to a step's text, which readers of the run's events get while it is being written."""
        if not is_alone():
            running("stream").stream(text)


current: ContextVar[Call | None] = ContextVar("turnkeeper_call", default=None)
_alone: ContextVar[ToolCall | None] = ContextVar("turnkeeper_call_alone", default=None)


@contextmanager
def fake_call(
    *,
    state: dict[str, Any] | None = None,
    tenant: str | None = None,
    thread: str | None = None,
    labels: dict[str, str] | None = None,
) -> Iterator[ToolCall]:
    """For a test that calls a tool by itself: within this block, `current_call()` and `step` work with no run."""
    run_id = new_id()
    call = ToolCall(run_id, f"{run_id}:1:0", {} if state is None else state, tenant, thread, labels or {})
    token = _alone.set(call)
    try:
        yield call
    finally:
        _alone.reset(token)


def is_alone() -> bool:
    return current.get() is None and _alone.get() is not None


def running(function: str) -> Call:
    if (call := current.get()) is None:
        hint = " A test can call the tool under `with fake_call():`." * (function in ("current_call", "step"))
        raise TurnkeeperError(f"{function}() works only inside a tool or a workflow that Turnkeeper is running.{hint}")
    return call


def current_call() -> ToolCall:
    """The call in progress, from a tool, an output function, a step or a workflow, whether sync or async."""
    return (is_alone() and _alone.get()) or running("current_call").handle
