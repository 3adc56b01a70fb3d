"""Child runs: starting each once, and waiting for its output."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Unpack

from turnkeeper import starts, times
from turnkeeper.errors import InvalidInput
from turnkeeper.model import RunError
from turnkeeper_workers.engine.turn import Changes, actions
from turnkeeper_workers.steps.mailbox import Answer
from turnkeeper_workers.steps.scope import StepScope, scope_for
from turnkeeper_workers.steps.task_tree import here
from turnkeeper_workers.steps.values import restored

_CAUSES = {"timeout": ("ChildTimeout", "It had not ended in time."), "cancelled": ("Cancelled", "It was cancelled.")}


class ChildFailed(Exception):
    """A child failed, was cancelled or timed out. If a tool does not catch this, the model is told."""

    def __init__(self, child_id: str | None, error: RunError) -> None:
        self.message = f"The delegated run did not complete. {error}"
        super().__init__(self.message)
        self.child_id = child_id
        self._error = error.model_dump()  # As JSON, which a step that has raised this keeps.

    @property
    def error(self) -> RunError:
        return RunError(**self._error)


@dataclass(frozen=True)
class ChildResult:
    id: str
    output: Any


@dataclass(frozen=True)
class Child:
    """A child of the current run. To wait for it in a later turn, keep its id and make a `Child(id)` there."""

    id: str

    async def result(
        self, timeout: times.Duration | None = None, *, output_type: Any = Any, step: str | None = None
    ) -> Any:
        scope, seconds = scope_for("result"), times.optional_seconds(timeout, "timeout")
        child_id = starts.parse_id(self.id)
        slot, new = await scope.match(f"result {child_id}", step)
        return restored(output_type, await _output(scope, slot, child_id, seconds, new))


async def run_child(
    agent: object,
    prompt: starts.Prompt = None,
    *,
    timeout: times.Duration | None = None,
    output_type: Any = None,
    usage: object = None,
    step: str | None = None,
    **options: Unpack[starts.StartOptions],
) -> ChildResult:
    """The durable form of `await agent.run(prompt)`. `usage` is accepted and not needed: usage always rolls up."""
    scope, seconds = scope_for("run_child"), times.optional_seconds(timeout, "timeout")
    slot, child_id, start = await _start_once(scope, _new_run(scope, agent, prompt, options), step, detached=False)
    output = await _output(scope, slot, child_id, seconds, start)
    if output_type is not None:
        return ChildResult(child_id, restored(output_type, output))
    return ChildResult(child_id, output if isinstance(agent, str) else scope.steps.registry.output_of(agent, output))


async def start_child(
    agent: object, prompt: starts.Prompt = None, *, step: str | None = None, **options: Unpack[starts.StartOptions]
) -> Child:
    """Spin a child off. It goes on when this run completes or fails, and ends if this run is cancelled."""
    scope = scope_for("start_child", waits=False)
    _, child_id, start = await _start_once(scope, _new_run(scope, agent, prompt, options), step, detached=True)
    await scope.steps.mailbox.save(start)
    return Child(child_id)


async def run_to_its_end(new: starts.NewRun) -> Answer:
    scope = scope_for("shell")
    slot, child_id, start = await _start_once(scope, new, None, detached=False)
    return await scope.answer_to(scope.request(slot, "child", None, child_id=child_id), start)


def _new_run(scope: StepScope, agent: object, prompt: starts.Prompt, options: starts.StartOptions) -> starts.NewRun:
    if options.keys() & {"key", "tenant", "thread"}:
        raise InvalidInput("A child has its parent's tenant and thread, and needs no key: it is started only once.")
    if options.get("deps") is scope.call.deps:  # The child's own factory makes real deps of these again.
        options = options | {"deps": scope.steps.given.get("deps")}
    return starts.agent_run(scope.steps.registry.name_of(agent), prompt, **options)


async def _start_once(
    scope: StepScope, new: starts.NewRun, name: str | None, detached: bool
) -> tuple[str, str, Changes]:
    """A child's slot and id, and the write that starts it if it is new."""
    steps = scope.steps
    slot, changes = await scope.match("start" if detached else "child", name, new.fingerprint, new.name)
    if child_id := steps.journal.get(slot).get("child"):
        return slot, child_id, changes
    if refusal := steps.turn.admit_child():
        raise steps.child_failed(None, RunError(type="TooManyChildren", message=refusal))
    changes.add(steps.journal.extend(slot, child=new.id))
    changes.children.append((new, detached))
    return slot, new.id, changes


async def _output(scope: StepScope, slot: str, child_id: str, seconds: float | None, changes: Changes) -> Any:
    """A child whose failure has failed its parent is retried together with that."""
    journal, mailbox = scope.steps.journal, scope.steps.mailbox
    retries = journal.get(slot).get("retries", 0)
    request = scope.request(f"{slot} {retries}" if retries else slot, "child", seconds, child_id=child_id)
    if retries and not mailbox.was_asked(request["id"]):
        await mailbox.save(Changes(actions=[actions.retry(child_id)]))
    answer = await scope.answer_to(request, changes)
    if answer["decision"] == "completed":
        return answer["output"]
    error = answer.get("error") or dict(zip(("type", "message"), _CAUSES[answer["decision"]], strict=True))
    failure = scope.steps.child_failed(child_id, RunError(**error))
    scope.failures.note(failure, lambda: journal.extend(slot, retries=retries + 1), here())
    raise failure
