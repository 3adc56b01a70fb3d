"""One turn of a workflow: its function, from the top until it returns or can only wait."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from turnkeeper import kinds
from turnkeeper.errors import InvalidInput
from turnkeeper.starts import explain
from turnkeeper_workers.engine.outcomes import Block, Complete, NextTurn, Outcome
from turnkeeper_workers.kinds.adapter import Adapter, Cached
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.workflow.definition import Continue, Workflow
from turnkeeper_workers.steps import provider_errors, values
from turnkeeper_workers.steps.calls import Call
from turnkeeper_workers.steps.carried import Carried
from turnkeeper_workers.steps.journal import Entry
from turnkeeper_workers.steps.turn import Steps


class WorkflowAdapter(Adapter):
    kind = kinds.WORKFLOW
    format = "workflow/1"
    takes = frozenset({"input", "prompt", "max_turns", "stream", "answer_timeout"})

    @staticmethod
    def name_of(agent: Workflow[..., Any]) -> str:
        return agent.name

    @staticmethod
    def output_of(agent: Workflow[..., Any], output: Any) -> Any:
        return values.restored(agent.output_type, output)

    def begin(self, config: AgentConfig, steps: Steps, cached: Cached) -> WorkflowTurn:
        cached.history = cached.history or Carried()
        cached.history.load(steps.checkpoint.get("input"), steps.turn.read)
        return WorkflowTurn(config.agent, steps, cached.history)


class WorkflowTurn:
    def __init__(self, workflow: Workflow[..., Any], steps: Steps, carried: Carried) -> None:
        self._workflow, self._steps, self._carried = workflow, steps, carried
        self._next_input: Any = None
        steps.number += 1

    async def play(self) -> Outcome:
        steps, workflow = self._steps, self._workflow
        has_begun = bool(steps.journal.names())
        try:
            arguments = self._arguments()
        except InvalidInput as error:
            if not (has_begun or steps.checkpoint):
                raise
            return Block(f"{error} The code has changed since. Mend it, then: turnkeeper resume {steps.turn.run.id}")
        if not has_begun and (hindrance := await steps.hindrance()):
            return hindrance
        if arguments and not steps.checkpoint:
            arguments = [await self._with_first_defaults(*arguments)]
        await (body := _Body(steps, workflow, arguments)).perform()
        if not isinstance(body.returned, Continue):
            return Complete(self._checked(workflow.output_type, body.returned, "The output"))
        self._next_input = self._checked(workflow.input_type, body.returned.input, "The next input")
        return NextTurn()

    def outcome_of(self, error: BaseException) -> Outcome:
        return provider_errors.outcome_of(error, self._steps.limits.max_retries)

    def finish(self, outcome: Outcome) -> None:
        steps, fields = self._steps, dict[str, Any](format=WorkflowAdapter.format)
        if isinstance(outcome, NextTurn):
            fields["input"] = self._carried.store(
                self._next_input, steps.turn.run.id, steps.number, steps.changes.records
            )
        elif not isinstance(outcome, Complete):
            return
        elif unread := steps.mailbox.unread:
            steps.changes.events.append(("message.unread", {"messages": len(unread)}))
        steps.note_end_of_turn(fields)

    def _arguments(self) -> list[Any]:
        workflow, given = self._workflow, self._steps.given
        if self._steps.checkpoint:
            forms = [json.loads(self._carried.text)]
        elif "input" in given or "prompt" in given:
            forms = [given.get("input", given.get("prompt"))]
            with suppress(KeyError, TypeError, ValueError, RecursionError):  # A command line has only text.
                forms.append(json.loads(given["prompt"]))
        elif workflow.parameter and workflow.parameter.default is workflow.parameter.empty:
            forms = [None, {}]  # Every field may have a default.
        else:
            return []
        faults = []
        for form in forms:
            try:
                return [values.restored(workflow.input_type, form)] * bool(workflow.parameter)
            except ValidationError as error:
                faults.append(error)
        if not workflow.parameter:
            raise InvalidInput(f'The workflow "{workflow.name}" takes no input, and this run has one.')
        raise self._invalid("The input", workflow.input_type, faults[-1])

    async def _with_first_defaults(self, value: Any) -> Any:
        """A default such as a new id or today's date has to stay the same when the function starts again."""
        shape, journal = self._workflow.input_type, self._steps.journal
        with suppress(InvalidInput, ValidationError):  # What JSON cannot bring back is made from the start's input.
            whole = values.stored(value, "The input", shape, is_valid=True)
            if first := journal.get("input"):
                return value if whole == first["value"] else values.restored(shape, first["value"])
            if whole != self._steps.given.get("input", self._steps.given.get("prompt")):
                await self._steps.bridge.save(journal.put("input", {"value": whole}))
        return value

    def _checked(self, shape: Any, value: Any, what: str) -> Any:
        try:
            valid = values.validated(shape, value)
        except ValidationError as error:
            raise self._invalid(what, shape, error) from None
        return values.stored(valid, f'{what} of "{self._workflow.name}"', shape, is_valid=True)

    def _invalid(self, what: str, shape: Any, error: ValidationError) -> InvalidInput:
        name = shape.__name__ if isinstance(shape, type) else shape
        return InvalidInput(f'{what} of "{self._workflow.name}" is not a valid {name}: {explain(error, skip=1)}.')


class _Body(Call):
    """It has no entry in the journal: the turn's commit is what stores its result."""

    noun = "workflow"
    is_strict = gives_way = True

    def __init__(self, steps: Steps, workflow: Workflow[..., Any], arguments: list[Any]) -> None:
        super().__init__(steps, workflow.name, "workflow", seconds=steps.limits.tool_timeout)
        self.label = ""
        self.returned: Any = None
        self._workflow, self._arguments = workflow, arguments

    async def work(self) -> Entry:
        self.returned = await self._workflow(*self._arguments)
        return {"result": {}}

    async def store(self, fields: Entry) -> Entry:
        self.steps.journal.put(self.slot, fields)  # In memory, for the changes of the state.
        return fields
