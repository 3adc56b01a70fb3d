"""`step`: any function, called once and its result kept."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from turnkeeper import times
from turnkeeper.encoding import checked, digest, dumps
from turnkeeper.errors import InvalidInput, TurnkeeperError, UnstorableValue
from turnkeeper.model import RunError
from turnkeeper.starts import explain
from turnkeeper_workers.engine.outcomes import Interrupted, Outcome, OverBudget, backoff
from turnkeeper_workers.engine.turn import Changes
from turnkeeper_workers.steps import context, errors, provider_errors, type_hints, values
from turnkeeper_workers.steps.calls import Call
from turnkeeper_workers.steps.journal import Entry
from turnkeeper_workers.steps.scope import StepScope, scope_for
from turnkeeper_workers.steps.streaming import Draft
from turnkeeper_workers.steps.task_tree import here

_DATA = (dict, list, tuple, str, int, float, BaseModel, type(None))
"""Anything else may be a client or an iterator, which looking at would harm."""


class StepDenied(TurnkeeperError):
    """An operator has decided that an unsafe step, which may have run, is not to be repeated."""


async def step(
    name: str,
    function: Callable[..., Any],
    /,
    *args: Any,
    retries: int = 0,
    timeout: times.Duration | None = None,
    unsafe_to_repeat: bool = False,
    output_type: Any = None,
    **kwargs: Any,
) -> Any:
    """Call a sync or async function, unless the step with this name has ended. Then return or raise as it did."""
    if inspect.iscoroutine(function):
        function.close()
    if not (isinstance(name, str) and callable(function)):
        raise InvalidInput('step takes a name, a function and then its arguments: step("post", blog.post, text)')
    if type(retries) is not int or retries < 0:
        raise InvalidInput(
            f'The retries of the step "{name}" must be a whole number of at least 0, not {retries!r:.80}.'
        )
    if retries and unsafe_to_repeat:
        raise InvalidInput(f'The step "{name}" is unsafe to repeat, so it cannot have retries.')
    if context.is_alone():
        return await _invoke(partial(function, *args, **kwargs), f'step "{name}"')
    scope = scope_for("step", waits=bool(retries))
    journal, seconds = (
        scope.steps.journal,
        times.optional_seconds(timeout, "timeout") or scope.steps.limits.tool_timeout,
    )
    slot, _ = await scope.match("step", name)
    shape = type_hints.result_type(function) if output_type is None else output_type
    while True:
        if "backoff" in (entry := journal.get(slot)) and "result" not in entry:
            await scope.answer_to(scope.request(f"{slot} {entry['failures']}", "sleep", entry["backoff"], tool=name))
        call = _Step(scope, name, slot, partial(function, *args, **kwargs), shape, retries, seconds, unsafe_to_repeat)
        with scope.cancellable():
            if result := (await call.perform()).get("result"):
                break
        scope.check_open()
    if "value" in result:
        return _as_type(name, shape, result["value"])
    if call.error:
        raise call.error
    failure = errors.load(result["error"]) if "error" in result else StepDenied(result["message"])
    scope.failures.note(failure, call.forget, here())
    raise failure


async def _invoke(function: Callable[[], Any], what: str) -> Any:
    def in_a_thread() -> Any:
        try:
            return function()
        except StopIteration as error:  # No future can hold one.
            raise RuntimeError(f"The {what} raised StopIteration") from error

    value = function() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(in_a_thread)
    return await value if inspect.isawaitable(value) else value


def _as_type(name: str, shape: Any, value: Any) -> Any:
    """A fresh result goes through JSON too, so the caller gets the same each time."""
    try:
        return values.restored(shape, value)
    except ValidationError as error:
        raise InvalidInput(
            f'The result of the step "{name}" is not a valid {getattr(shape, "__name__", shape)}: '
            f"{explain(error, skip=1)}. It is stored. Mend the annotation, or pass output_type=, and retry the run."
        ) from None


class _Step(Call):
    noun = "step"

    def __init__(
        self,
        scope: StepScope,
        name: str,
        slot: str,
        function: partial[Any],
        shape: Any,
        retries: int,
        seconds: float,
        unsafe: bool,
    ) -> None:
        super().__init__(scope.steps, name, slot, seconds=seconds, unsafe=unsafe)
        caller = scope.call
        self.is_strict, self.deps = caller.is_strict, caller.deps
        self.gives_way = caller.gives_way and not unsafe
        self.label = f"{caller.label}/{name}" if caller.label else name
        self.error: BaseException | None = None
        self._function, self._shape, self._retries = function, shape, retries
        self._outer, self._task = scope, here()
        self._draft = Draft(self.steps, self.steps.number, self.label, is_a_response=False)
        self._is_a_request = False
        if unsafe or self.steps.recording:
            self.args = {str(key): _shown(it) for key, it in (*enumerate(function.args), *function.keywords.items())}

    async def hindrance(self) -> Outcome | None:
        """A workflow's turn has no bound on its length, so it gives way between two steps."""
        turn = self.steps.turn
        if self.caller and self.caller.gives_way:
            if turn.is_asked_to_end:
                return Interrupted()
            if turn.run.budgeted and not await self.steps.bridge.errand(turn.may_spend):
                return OverBudget()
        return await super().hindrance()

    async def work(self) -> Entry:
        if (recording := self.steps.recording) is None:
            return await self._call()
        run = self.steps.turn.run.name
        key = f"{self.steps.number:06} {digest(dumps([run, self.steps.given, self.label]))}"
        recording.note(
            key, f'In the arguments of the step "{self.label}", turn {self.steps.number} of "{run}"', self.args
        )
        if kept := recording.response(key):
            self.handle.state.update(kept["state"])
            return {"result": kept["result"]}
        fields = await self._call()
        if self._is_a_request and "value" in fields.get("result", {}):
            recording.keep_response(key, {"result": fields["result"], "state": self.handle.state})
        return fields

    def stream(self, text: str) -> None:
        if not isinstance(text, str):
            raise InvalidInput(f"stream takes a text, not a {type(text).__name__}.")
        self._draft.write(text)

    def report_usage(self, tokens: Mapping[str, int | None], usd: float | None, model: str | None) -> None:
        super().report_usage(tokens, usd, model)
        self._is_a_request = True

    def timed_out(self) -> Entry:
        return self._failed(TimeoutError(f"The {self} did not return within {self.seconds:g} s."), self._retries)

    def report(self, fields: Entry, seconds: float) -> Changes:
        changes = self._draft.close(stands=self.error is None and "result" in fields)
        ending = fields.get("result", {}).get("ending", "retry")
        data = {"turn": self.steps.number, "step": self.label, "ending": ending, "seconds": seconds}
        if self.error:
            data["error"] = RunError.of(self.error).model_dump(exclude={"traceback"})
            changes.add(self.scope.end_with(self.error))
        changes.events.append(("step.finished", data))
        return changes

    def forget(self) -> Changes:
        """It runs again, with all its retries. An unsafe one is then in doubt."""
        entry = self.steps.journal.get(self.slot)
        kept = {field: value for field, value in entry.items() if field not in ("result", "backoff")}
        return self.steps.journal.put(self.slot, kept | {"forgiven": entry.get("failures", 0)})

    async def _call(self) -> Entry:
        try:
            value = await _invoke(self._function, str(self))
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if self.scope.is_closed or self.steps.turn.lease.stopped or (task and task.cancelling()):
                raise
            return self._failed(RuntimeError(f"The {self} has awaited a task that was cancelled."), self._retries)
        except Exception as error:
            return self._failed(error, self._retries)
        try:
            data = values.stored(value, f"The result of the {self}", self._shape)
        except InvalidInput as error:
            return self._failed(error, retries=0)
        return {"result": {"ending": "returned", "value": data}}

    def _failed(self, error: Exception, retries: int) -> Entry:
        self.error, entry = error, self.steps.journal.get(self.slot)
        failures = entry.get("failures", 0) + 1
        if self._outer.is_closed:  # Nobody has seen this failure, so nobody needs to see it again.
            return {"failures": failures, "forgiven": failures}
        if (tries := failures - entry.get("forgiven", 0)) <= retries:
            return {"failures": failures, "backoff": backoff(tries - 1, provider_errors.retry_after(error))}
        self._outer.failures.note(error, self.forget, self._task)
        return {"failures": failures, "result": {"ending": "raised", "error": errors.dump(error)}}


def _shown(argument: Any) -> Any:
    try:
        return (
            checked(argument, "It")
            if isinstance(argument, _DATA) or is_dataclass(argument)
            else type(argument).__name__
        )
    except UnstorableValue:
        return type(argument).__name__
