"""Asking a person to approve something: a question, a tool call, a job's stage or a plan's result."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from turnkeeper import times
from turnkeeper.encoding import checked, digest
from turnkeeper.errors import InvalidInput
from turnkeeper_workers.steps.mailbox import Answer
from turnkeeper_workers.steps.scope import scope_for

_LONGEST_SCHEMA = 50_000


def request(request_id: str, subject: str, args: Any, timeout: float | None, **shown: Any) -> dict[str, Any]:
    """With a `prompt` among what is shown, it is a question, and its `args` cannot be edited."""
    shown = checked({"args": args, **shown}, f'The approval of "{subject}"')
    return {"id": request_id, "kind": "approval", "tool": subject, "timeout": timeout, **shown}


def about(call: str | None = None, schema: Any = None) -> dict[str, Any]:
    """The further fields of a request for a tool's call. A very long schema is left to the tool."""
    fields = {"call": call, "schema": schema if len(json.dumps(schema, default=str)) <= _LONGEST_SCHEMA else None}
    return {name: value for name, value in fields.items() if value}


@dataclass(frozen=True)
class Decision:
    answer: Answer

    @property
    def approves(self) -> bool:
        return bool(self.answer["decision"] == "approved")

    @property
    def timed_out(self) -> bool:
        return bool(self.answer["decision"] == "timeout")

    @property
    def objection(self) -> str | None:
        """For a person to read."""
        if self.timed_out:
            return "Nobody answered in time."
        return None if self.approves else f"{self.answer['by']} denied it. {self.answer.get('reason') or ''}".strip()

    @property
    def refusal(self) -> str:
        """For the model to read."""
        if self.timed_out:
            return "Nobody answered in time, so the call was not made."
        return self.answer["reason"] or "The tool call was denied."


async def approval(
    question: str, *, details: Any = None, timeout: times.Duration | None = None, step: str | None = None
) -> bool:
    """Whether a person approves. False if they deny it, or at the time-out. They are shown `details`."""
    scope = scope_for("approval")
    if not (isinstance(question, str) and question):
        raise InvalidInput(f"An approval's question must be a text, not {question!r:.80}. Pass data as details=...")
    steps, details = scope.steps, checked({} if details is None else details, "An approval's details")
    shown = digest(json.dumps([question, details], sort_keys=True))
    slot, changes = await scope.match("approval", step, shown)
    # An answer counts only for what the person saw, so a question that has changed is asked again.
    request_id = scope.expect(f"{slot} {shown}")
    if (earlier := steps.journal.get(slot).get("request")) != request_id:
        changes.add(steps.journal.extend(slot, request=request_id))
        changes.closes += steps.mailbox.withdraw([earlier] if earlier else [])
    seconds = steps.limits.answer_timeout if timeout is None else times.seconds(timeout, "timeout")
    asking = request(request_id, step or scope.call.name, details, seconds, prompt=question, step=step)
    return Decision(await scope.answer_to(asking, changes)).approves
