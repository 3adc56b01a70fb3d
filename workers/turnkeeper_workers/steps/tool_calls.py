"""A call that a model has asked for: its events, and what it asks of people. Its `place` names it within the turn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from turnkeeper.model import RunError
from turnkeeper_workers.engine.outcomes import Block
from turnkeeper_workers.engine.turn import Changes
from turnkeeper_workers.steps import approvals
from turnkeeper_workers.steps.calls import Call
from turnkeeper_workers.steps.journal import Entry
from turnkeeper_workers.steps.turn import Steps


class ToolStep(Call):
    marks: Mapping[str, Any] = {}
    """Further fields of its entry, for the run after one that is cut off: `call_id` if its slot is not its place, and
    `is_raw` if the agent's own hooks may yet change the result, as to mask a card's number."""

    def __init__(self, steps: Steps, name: str, place: str, slot: str, *, seconds: float | None, unsafe: bool) -> None:
        """`seconds` is the framework's own time limit, which comes first."""
        unsafe = unsafe or name in steps.limits.unsafe_tools
        super().__init__(steps, name, slot, seconds=max(steps.limits.tool_timeout, (seconds or -1) + 1), unsafe=unsafe)
        self.place, self.label = place, f"{name}.{place}"

    async def store(self, fields: Entry) -> Entry:
        return await super().store({**fields, **self.marks})

    def report(self, fields: Entry, seconds: float) -> Changes:
        data = {"turn": self.steps.number, "call": self.place, "tool": self.name, "ending": fields["result"]["ending"]}
        return Changes(events=[("tool.finished", data | {"seconds": seconds})])

    def report_error(self, error: Exception, seconds: float) -> Changes:
        data = {"turn": self.steps.number, "call": self.place, "tool": self.name, "seconds": seconds}
        return Changes(events=[("tool.raised", data | {"error": RunError.of(error).model_dump(exclude={"traceback"})})])


def request_id(steps: Steps, kind: str, place: str) -> str:
    return steps.request_id(f"{kind} {place}")


async def ask(
    steps: Steps, kind: str, place: str, tool: str, args: Any, metadata: Any = None, **hidden: Any
) -> approvals.Decision | None:
    """Ask for an `approval` or an `external` result. None means that the request is open, and the turn has to wait.

    `hidden` has any of the `call`, as its events name it, and the `schema` that edited arguments are held to.
    """
    asking = approvals.request(
        request_id(steps, kind, place), tool, args, steps.limits.answer_timeout, metadata=metadata
    )
    answer = await steps.mailbox.ask(asking | {"kind": kind} | approvals.about(**hidden))
    return approvals.Decision(answer) if answer else None


def has_begun(steps: Steps, place: str) -> bool:
    """Whether an approval or a result would be lost if the call were passed over."""
    journal, mailbox = steps.journal, steps.mailbox
    if (answer := mailbox.answer(request_id(steps, "approval", place))) and not approvals.Decision(answer).approves:
        return False
    was_asked = any(mailbox.was_asked(request_id(steps, kind, place)) for kind in ("approval", "external"))
    return bool(was_asked or journal.get(place) or journal.steps_of(place))


def missing(steps: Steps, tool: str) -> Block:
    return Block(
        f'A call of the tool "{tool}" has begun or was put to a person, and the agent no longer has that tool. '
        f"Give it a tool of that name again, then: turnkeeper resume {steps.turn.run.id}"
    )
