"""What a tool can wait for: children, a time, a message. Each wait ends the turn, and the tool then starts again."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NoReturn, Unpack

from pydantic import PydanticUserError, ValidationError
from pydantic_ai.exceptions import ToolFailed

from turnkeeper import starts, times
from turnkeeper.encoding import digest, typed
from turnkeeper.errors import InvalidInput, TurnkeeperError
from turnkeeper.model import RunError
from turnkeeper_workers.agent.config import AgentConfig, AnyAgent
from turnkeeper_workers.agent.journal import Journal
from turnkeeper_workers.agent.mailbox import Answer, Mailbox
from turnkeeper_workers.engine.branches import branch
from turnkeeper_workers.engine.turn import Changes, Turn


@dataclass
class Surroundings:
    """What the waits of one turn share."""

    turn: Turn
    journal: Journal
    mailbox: Mailbox
    agents: Mapping[str, AgentConfig]
    given_deps: Any


@dataclass
class Scope:
    """One attempt at one call."""

    around: Surroundings
    tool: str
    number: int
    slot: str
    unsafe: bool
    deps: Any
    waits: asyncio.Future[None] = field(default_factory=asyncio.Future)
    """Done once the call has met a wait that has no answer yet."""

    def place(self, what: str) -> str:
        """Names the next wait of this kind in the current task."""
        here = branch.get()
        assert here
        if asyncio.get_running_loop() is not self.waits.get_loop():
            raise InvalidInput(f'The tool "{self.tool}" must be `async def` to wait or to start children.')
        return f"{self.slot}/{digest(here.next_place(what))[:16]}"

    def request(self, place: str, kind: str, timeout: times.Duration | None, **details: Any) -> dict[str, Any]:
        if self.unsafe:
            raise InvalidInput(
                f'The tool "{self.tool}" is unsafe to repeat, so it may not wait: a tool that waits starts again from '
                "its top. Move the wait into a tool of its own."
            )
        seconds = times.optional_seconds(timeout, "timeout")
        request_id = self.around.mailbox.request_id(self.number, place)
        return {"id": request_id, "kind": kind, "tool": self.tool, "timeout": seconds, **details}

    async def answer_to(self, request: dict[str, Any], along: Changes | None = None) -> Answer:
        return await self.around.mailbox.ask(request, along) or await self.park()

    async def park(self) -> NoReturn:
        here = branch.get()
        assert here
        here.waiting = True
        if not self.waits.done():
            self.waits.set_result(None)
        await asyncio.Future()
        raise AssertionError


scope: ContextVar[Scope | None] = ContextVar("turnkeeper_scope", default=None)


def _scope(function: str) -> Scope:
    if (current := scope.get()) is None:
        raise TurnkeeperError(f"{function}() works only inside a tool of an agent that Turnkeeper is running.")
    return current


class ChildFailed(ToolFailed):
    """A child failed, was cancelled or timed out. If the tool does not catch this, the model is told."""

    def __init__(self, child_id: str | None, error: RunError) -> None:
        super().__init__(f"The delegated run did not complete. {error}")
        self.child_id = child_id
        self.error = error


@dataclass(frozen=True)
class ChildResult:
    id: str
    output: Any


@dataclass(frozen=True)
class Child:
    """A child of the current run. To wait for it in a later turn, keep its id and make a `Child(id)` there."""

    id: str

    async def result(self, timeout: times.Duration | None = None, *, output_type: Any = Any) -> Any:
        here = _scope("result")
        request = here.request(here.place("result"), "child", timeout, child_id=starts.parse_id(self.id))
        return typed(output_type, _output(self.id, await here.answer_to(request)))


async def run_child(
    agent: AnyAgent | str,
    prompt: starts.Prompt = None,
    *,
    timeout: times.Duration | None = None,
    output_type: Any = None,
    usage: object = None,
    **options: Unpack[starts.StartOptions],
) -> ChildResult:
    """The durable form of `await agent.run(prompt)`. `usage` is accepted and not needed: usage always rolls up."""
    here = _scope("run_child")
    request = here.request(place := here.place("child"), "child", timeout)
    child_id, start = _start(here, place, agent, prompt, options, detached=False)
    output = _output(child_id, await here.answer_to(request | {"child_id": child_id}, start))
    if output_type is not None:
        return ChildResult(child_id, typed(output_type, output))
    return ChildResult(child_id, output if isinstance(agent, str) else _as_output_of(agent, output))


async def start_child(
    agent: AnyAgent | str, prompt: starts.Prompt = None, **options: Unpack[starts.StartOptions]
) -> Child:
    """Spin a child off. It goes on when this run completes or fails, and ends if this run is cancelled."""
    here = _scope("start_child")
    child_id, start = _start(here, here.place("start"), agent, prompt, options, detached=True)
    if start:
        await here.around.mailbox.save(start)
    return Child(child_id)


async def sleep(until: times.Duration | datetime) -> None:
    """Wait for this long, or until this time, holding no worker."""
    here, when = _scope("sleep"), times.moment(until, "A sleep")
    if isinstance(when, datetime):
        await here.answer_to(here.request(here.place("sleep"), "sleep", None, until=when.isoformat()))
    else:
        await here.answer_to(here.request(here.place("sleep"), "sleep", when or 0))


async def receive(prompt: str | None = None, *, timeout: times.Duration | None = None) -> str | None:
    """The next message that is sent to the run, or None at the time-out. `prompt` is shown with the request."""
    here = _scope("receive")
    journal, mailbox = here.around.journal, here.around.mailbox
    request = here.request(place := here.place("receive"), "message", timeout, prompt=prompt and str(prompt))
    if "message" not in journal.get(place):
        if mailbox.answer(request["id"]):
            return None
        if (message := mailbox.take_message()) is None:
            await here.answer_to(request)
            return None
        taking = journal.put(place, {"message": message.number, "text": message.data["text"]})
        taking.closes = [request["id"]] if mailbox.is_open(request["id"]) else []
        await mailbox.save(taking)
    return str(journal.get(place)["text"])


def _start(
    here: Scope, place: str, agent: AnyAgent | str, prompt: starts.Prompt, options: starts.StartOptions, detached: bool
) -> tuple[str, Changes | None]:
    """The id of the child at this place, and the write that starts it if there is none yet."""
    around = here.around
    if child_id := around.journal.get(place).get("child"):
        return child_id, None
    if "key" in options or "tenant" in options:
        raise InvalidInput("A child has its parent's tenant, and needs no key: it is started once by its position.")
    if options.get("deps") is here.deps:  # The child's own factory makes real deps of these again.
        options = options | {"deps": around.given_deps}
    names = (name for name, config in around.agents.items() if config.agent is agent)
    new = starts.agent_run(agent if isinstance(agent, str) else next(names, agent.name or ""), prompt, **options)
    if refusal := around.turn.admit_child():
        raise ChildFailed(None, RunError(type="TooManyChildren", message=refusal))
    start = around.journal.put(place, {"child": new.id})
    start.children.append((new, detached))
    return new.id, start


def _output(child_id: str, answer: Answer) -> Any:
    if answer["decision"] == "completed":
        return answer["output"]
    causes = {"timeout": ("ChildTimeout", "It had not ended in time."), "cancelled": ("Cancelled", "It was cancelled.")}
    error = answer.get("error") or dict(zip(("type", "message"), causes[answer["decision"]], strict=True))
    raise ChildFailed(child_id, RunError(**error))


def _as_output_of(agent: AnyAgent, output: Any) -> Any:
    """The first of the agent's output types that fits. What an output function made stays a JSON value."""
    spec: Any = agent.output_type
    spec = getattr(spec, "outputs", spec)
    for each in spec if isinstance(spec, list | tuple) else [spec]:
        shape = getattr(each, "output", each) if not isinstance(each, type) else each
        if not inspect.isroutine(shape):
            with suppress(PydanticUserError, ValidationError, TypeError):
                return typed(shape, output)
    return output
