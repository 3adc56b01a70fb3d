"""Runs and events, as applications see them."""

from __future__ import annotations

import traceback
from datetime import date, datetime
from enum import StrEnum
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

from turnkeeper.redaction import excerpt, redact

FOR_A_PERSON = ("approval", "external", "message", "unsafe_call", "budget")
"""The kinds of request that time alone does not answer."""

FURTHER_FIELDS = {
    "approval": ("tool", "args", "metadata", "prompt", "step"),
    "external": ("tool", "args", "metadata"),
    "unsafe_call": ("tool", "args", "idempotency_key"),
    "message": ("prompt", "tool"),
    "budget": ("owner",),
    "child": ("child_id", "tool"),
    "sleep": ("tool",),
    "capacity": ("why",),
    "until": ("stage",),
}
"""What is public of each kind of request, beyond the fields that all have. The rest is for the engine."""


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    PAUSED = "paused"
    BLOCKED = "blocked"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self in (Status.COMPLETED, Status.FAILED, Status.CANCELLED)


class Usage(BaseModel):
    """What a run and its descendants have used. `input_tokens` includes the cached ones.

    None means unknown. If only some requests were unmeasured or unpriced, the figures are those of the others.
    """

    requests: int = 0
    tool_calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cache_read_tokens: int | None = 0
    cache_write_tokens: int | None = 0
    usd: float | None = 0
    seconds: float = 0
    unmeasured_requests: int = 0
    unpriced_requests: int = 0
    attempts: int = 0
    unmeasured_attempts: int = 0
    """Those of a command-line agent that reported no usage."""

    @classmethod
    def of(cls, totals: dict[str, Any]) -> Self:
        usage = cls.model_validate(totals)
        if (usage.unmeasured_requests or usage.unmeasured_attempts) and not (usage.input_tokens or usage.output_tokens):
            usage.input_tokens = usage.output_tokens = usage.cache_read_tokens = usage.cache_write_tokens = None
        is_unpriced = usage.unpriced_requests or usage.unmeasured_attempts
        usage.usd = None if is_unpriced and not usage.usd else round(usage.usd or 0, 9)
        usage.seconds = round(usage.seconds, 3)
        return usage


class UsageRow(BaseModel):
    """What the runs of one group have used themselves. What the rows are not grouped by is None."""

    day: date | None = None
    tenant: str | None = None
    agent: str | None = None
    model: str | None = None
    """None also where it is not known."""
    runs: int
    usage: Usage


def cost_of(usage: Usage) -> str:
    if usage.usd is None:
        return "unknown"
    return f"{'at least ' * bool(usage.unpriced_requests or usage.unmeasured_attempts)}${usage.usd:.4f}"


class RunError(BaseModel):
    """Why a run failed. `type` is the name of the exception's class."""

    type: str
    message: str
    traceback: str | None = None

    @classmethod
    def of(cls, error: BaseException) -> Self:
        # Pydantic AI raises private subclasses that combine a category with `ModelHTTPError`.
        name = next(base.__name__ for base in type(error).__mro__ if not base.__name__.startswith("_"))
        message = str(error)
        if isinstance(error, BaseExceptionGroup):
            message += ": " + "; ".join(str(cls.of(each)) for each in error.exceptions)
        trace = "".join(excerpt(line, 2000) for line in traceback.format_exception(error, limit=-8))
        return cls(type=name, message=excerpt(message, 4000), traceback=redact(trace)[-8000:])

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


class PendingMessage(BaseModel):
    """A message that no model has read yet. `text` names its files."""

    run_id: str
    text: str
    by: str | None = None


class Request(BaseModel):
    """One thing that a run waits for. Each kind has further fields of its own."""

    model_config = ConfigDict(extra="allow")

    id: str
    kind: str
    run_id: str
    until: datetime | None = None
    """When it times out."""
    pending_messages: list[PendingMessage] = Field(default=[], exclude_if=lambda messages: not messages)
    """For a person who decides: what was said meanwhile to this run, to those above it, and in its thread."""
    _holds: tuple[str, ...] = PrivateAttr(())
    """Those that a request for capacity queues for."""

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        shown = (*cls.model_fields, *FURTHER_FIELDS.get(stored["kind"], ()))
        request = cls.model_validate({name: stored[name] for name in shown if name in stored})
        request._holds = tuple(stored.get("on", ()))
        return request

    @property
    def needs_a_person(self) -> bool:
        return self.kind in FOR_A_PERSON


class Limit(BaseModel):
    """A fleet-wide limit on the turns of one agent, tenant, model, provider or group."""

    subject: str
    concurrency: int | None = None
    rate: str | None = None
    hours: str | None = None
    cooldown_until: datetime | None = None

    def __str__(self) -> str:
        return f"{self.subject} ({', '.join(f'{name} {value}' for name, value in list(self)[1:] if value is not None)})"


class RunInfo(BaseModel):
    """A run as it was when it was last read."""

    id: str
    name: str
    kind: str
    status: Status
    reason: str | None
    turns: int
    usage: Usage
    output: Any
    error: RunError | None
    waiting_for: list[Request]
    parent_id: str | None
    key: str | None
    tenant: str | None
    thread: str | None = None
    labels: dict[str, str]
    priority: int
    budget: dict[str, float] | None
    deadline_at: datetime | None
    children: int
    worker: str | None
    created_at: datetime
    updated_at: datetime
    ended_at: datetime | None
    _is_stopping: bool = PrivateAttr(False)

    def _become(self, newer: RunInfo) -> Self:
        vars(self).update(vars(newer))
        return self


class ThreadInfo(BaseModel):
    """A conversation of one tenant's."""

    name: str
    tenant: str | None
    runs: int
    """One for each message that has started an answer."""
    last_run_id: str
    status: Status
    """The last run's."""
    created_at: datetime
    updated_at: datetime
    """When its last message came."""


class Event(BaseModel):
    """One entry of a run's log. `seq` counts from 1, with no gaps."""

    seq: int
    run_id: str
    type: str
    at: datetime
    data: dict[str, Any]
