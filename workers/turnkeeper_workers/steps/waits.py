"""What a tool can wait for: children, a time, a message. Each wait ends the turn, and the tool then starts again."""

from __future__ import annotations

import inspect
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Unpack

from pydantic import PydanticUserError, ValidationError
from pydantic_ai.exceptions import ToolFailed

from turnkeeper import starts, times
from turnkeeper.encoding import typed
from turnkeeper.errors import InvalidInput, TurnkeeperError
from turnkeeper.model import RunError
from turnkeeper_workers.engine.turn import Changes
from turnkeeper_workers.kinds.config import AnyAgent
from turnkeeper_workers.steps.mailbox import Answer
from turnkeeper_workers.steps.scope import Scope, scope


def _scope(function: str, *, waits: bool = True) -> Scope:
    if (current := scope.get()) is None:
        raise TurnkeeperError(f"{function}() works only inside a tool of an agent that Turnkeeper is running.")
    if waits:
        current.refuse_if_unsafe()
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
        here, child_id, seconds = _scope("result"), starts.parse_id(self.id), times.optional_seconds(timeout, "timeout")
        place, new = await here.match(f"result {child_id}", "")
        answer = await here.answer_to(here.request(place, "child", seconds, child_id=child_id), new)
        return typed(output_type, _output(child_id, answer))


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
    here, seconds = _scope("run_child"), times.optional_seconds(timeout, "timeout")
    place, child_id, start = await _start(here, agent, prompt, options, detached=False)
    output = _output(child_id, await here.answer_to(here.request(place, "child", seconds, child_id=child_id), start))
    if output_type is not None:
        return ChildResult(child_id, typed(output_type, output))
    return ChildResult(child_id, output if isinstance(agent, str) else _as_output_of(agent, output))


async def start_child(
    agent: AnyAgent | str, prompt: starts.Prompt = None, **options: Unpack[starts.StartOptions]
) -> Child:
    """Spin a child off. It goes on when this run completes or fails, and ends if this run is cancelled."""
    here = _scope("start_child", waits=False)
    _, child_id, start = await _start(here, agent, prompt, options, detached=True)
    if start:
        await here.around.mailbox.save(start)
    return Child(child_id)


async def run_to_its_end(new: starts.NewRun) -> Answer:
    here = _scope("shell")
    place, child_id, start = await _start_once(here, new, detached=False)
    return await here.answer_to(here.request(place, "child", None, child_id=child_id), start)


async def sleep(until: times.Duration | datetime) -> None:
    """Wait for this long, or until this time, holding no worker."""
    here, when = _scope("sleep"), times.moment(until, "A sleep")
    place, new = await here.match("sleep", str(when))
    if isinstance(when, datetime):
        await here.answer_to(here.request(place, "sleep", None, until=when.isoformat()), new)
    else:
        await here.answer_to(here.request(place, "sleep", when or 0), new)


async def receive(prompt: str | None = None, *, timeout: times.Duration | None = None) -> str | None:
    """The next message that is sent to the run, or None at the time-out. `prompt` is shown with the request."""
    here, seconds = _scope("receive"), times.optional_seconds(timeout, "timeout")
    journal, mailbox = here.around.journal, here.around.mailbox
    place, new = await here.match("receive", ascii(prompt))
    request = here.request(place, "message", seconds, prompt=prompt and str(prompt))
    if "message" not in journal.get(place):
        if mailbox.answer(request["id"]):
            return None
        if (message := mailbox.take_message_for(request["id"])) is None:
            await here.answer_to(request, new)
            return None
        taking = journal.extend(place, message=message.number, text=message.data["text"])
        taking.closes = [request["id"]] if mailbox.is_open(request["id"]) else []
        await mailbox.save(taking)
    return journal.get(place)["text"]  # type: ignore[no-any-return]


async def _start(
    here: Scope, agent: AnyAgent | str, prompt: starts.Prompt, options: starts.StartOptions, detached: bool
) -> tuple[str, str, Changes | None]:
    """A child's place and id, and the write that starts it if it is new."""
    around = here.around
    if "key" in options or "tenant" in options:
        raise InvalidInput("A child has its parent's tenant, and needs no key: it is started only once.")
    if options.get("deps") is here.deps:  # The child's own factory makes real deps of these again.
        options = options | {"deps": around.given_deps}
    names = (name for name, config in around.agents.items() if config.agent is agent)
    new = starts.agent_run(agent if isinstance(agent, str) else next(names, agent.name or ""), prompt, **options)
    return await _start_once(here, new, detached)


async def _start_once(here: Scope, new: starts.NewRun, detached: bool) -> tuple[str, str, Changes | None]:
    around = here.around
    place, _ = await here.match("start" if detached else "child", new.fingerprint)
    if child_id := around.journal.get(place).get("child"):
        return place, child_id, None
    if refusal := around.turn.admit_child():
        raise ChildFailed(None, RunError(type="TooManyChildren", message=refusal))
    start = around.journal.extend(place, child=new.id)
    start.children.append((new, detached))
    return place, new.id, start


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
