"""One turn: the SDK's run is restored, makes one model request and its calls, and is stopped again."""

from __future__ import annotations

import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

import agents
from agents import ModelRetrySettings, ModelSettings, Runner, RunResultStreaming

from turnkeeper import deltas
from turnkeeper.encoding import checked, dumps
from turnkeeper.errors import InvalidInput
from turnkeeper_workers.engine.outcomes import Complete, Fail, Interrupted, NextTurn, Outcome
from turnkeeper_workers.kinds.adapter import Unreadable, reading_a_checkpoint
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.deps import open_deps
from turnkeeper_workers.kinds.openai_agents import approvals, graph, hooks, items, models, replay, servers
from turnkeeper_workers.kinds.openai_agents.context import Context, shared_fields
from turnkeeper_workers.kinds.openai_agents.options import open_options
from turnkeeper_workers.kinds.openai_agents.session import HeldSession
from turnkeeper_workers.kinds.openai_agents.snapshot import FORMAT, Snapshot
from turnkeeper_workers.kinds.openai_agents.tools import Tools
from turnkeeper_workers.steps import conversation, provider_errors, tool_calls
from turnkeeper_workers.steps.approvals import Decision
from turnkeeper_workers.steps.history import History
from turnkeeper_workers.steps.streaming import Draft
from turnkeeper_workers.steps.turn import Steps

_REQUEST = "request"
"""The journal's slot for the messages that the turn has taken (`said`), and for the `response`."""
_REJECTIONS = (
    agents.ModelBehaviorError,
    agents.ModelRefusalError,
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
)


class AgentTurn:
    def __init__(self, config: AgentConfig, steps: Steps, history: History) -> None:
        self._config, self._steps, self._history = config, steps, history
        self._is_first = not steps.checkpoint.keys() & {"input", "final"}
        opening = Snapshot.opening(steps, history, config.agent) if self._is_first else None
        self._stored = vars(opening) if opening else json.loads(history.carried.text)
        self._pauses = sorted(steps.journal.values("pause"), key=lambda pause: pause["number"])
        at = deltas.apply(self._stored, self._pauses[-1]["delta"]) if self._pauses else self._stored
        self._at = Snapshot(**at)
        self._draft: Draft | None = None
        self._next: tuple[Snapshot, list[Any]] | None = None
        self._answered: list[Any] | None = None
        """The conversation before the response, once the SDK has that."""
        self._has_answer = self._is_rejected = self._is_refused = False

    async def play(self) -> Outcome:
        steps, at = self._steps, self._at
        graph.check(self._config.agent, self._config.unsafe_to_repeat)
        asked = self._pauses[-1]["asked"] if self._pauses else []
        decisions = await approvals.ask(steps, len(self._pauses), asked)
        async with AsyncExitStack() as stack:
            options, self._context = await self._open(stack)
            with reading_a_checkpoint():
                self._context.restore(at.context)
            session = options.get("session")
            self._session = options["session"] = (
                None if session is None else HeldSession(steps, session, options["context"])
            )
            if session is not None and self._is_first and not self._pauses:
                self._leave_the_history_to_the_session()
            await self._write_session(at)
            if not steps.journal.get(_REQUEST):
                if "final" in steps.checkpoint and not steps.mailbox.unread:
                    return await self._conclude(at.output)
                if hindrance := await steps.hindrance():
                    return hindrance
                steps.number += 1
            result = await self._run(options, asked, decisions)
            # The SDK answers the model in the place of a call that was cancelled, and goes on.
            return Interrupted() if steps.halted or steps.turn.lease.stopped else await self._end(result)

    def _leave_the_history_to_the_session(self) -> None:
        steps = self._steps
        if steps.turn.run.position:
            raise InvalidInput("A thread keeps its conversation itself. Give its agent no session in run_options.")
        if steps.earlier.agent:
            self._at.items = items.of_messages(steps.earlier.unanswered()) + items.of_start(steps.given)

    async def _open(self, stack: AsyncExitStack) -> tuple[dict[str, Any], Context]:
        """A run's first turn makes the deps twice, to learn which of their objects every run is given."""
        config, at, other = self._config, self._at, None
        if config.deps and at.shared is None:
            async with AsyncExitStack() as briefly:
                other = await open_deps(config.deps, object, self._steps.given.get("deps"), briefly)
        options = await open_options(config, self._steps.given, stack)
        shared = shared_fields(options["context"], other) if at.shared is None else at.shared
        return options, Context(options["context"], shared)

    def outcome_of(self, error: BaseException) -> Outcome:
        steps = self._steps
        if isinstance(error, agents.UserError) and isinstance(error.__cause__, InvalidInput):
            error = error.__cause__
        if isinstance(error, Unreadable):
            return error.block(steps.turn.run.id)
        self._is_rejected = self._answered is not None and isinstance(error, _REJECTIONS)
        self._is_refused = isinstance(error, agents.InputGuardrailTripwireTriggered)
        return provider_errors.outcome_of(error, steps.limits.max_retries, of_own_request=self._draft is not None)

    def finish(self, outcome: Outcome) -> None:
        steps, journal = self._steps, self._steps.journal
        if isinstance(outcome, NextTurn) and self._next:
            self._note_end_of_turn("input", *self._next)
        elif isinstance(outcome, Fail) and self._is_rejected and not (self._pauses or self._begun()):
            # Nothing came of the response, and it would fail a retry in the same way.
            steps.changes.add(journal.put(_REQUEST, {"said": journal.get(_REQUEST)["said"]}))
            self._note_transcript(self._answered or [])
        elif not steps.checkpoint:
            steps.changes.checkpoint = steps.checkpoint = self._fields(self._at.items) | {"state": steps.first_state}
        if self._is_refused and self._is_first:  # So that the message does not reach the model with the next one.
            steps.changes.checkpoint = steps.checkpoint | {"is_refused": True}

    async def _run(
        self, options: dict[str, Any], asked: list[approvals.Question], decisions: list[Decision]
    ) -> RunResultStreaming:
        steps, at, root, config = self._steps, self._at, self._config.agent, options["run_config"]
        entry = steps.journal.get(_REQUEST)
        steps.awaits_model = "response" not in entry
        self._said: list[Any] = entry["said"] if entry else steps.mailbox.take_messages()
        tools = self._tools = Tools(steps, root, self._context, config, len(self._pauses))
        tools.calls = items.calls_in(entry.get("response", {}).get("output", []))
        tools.needed = [] if self._pauses else self._begun()
        for question, decision in zip(asked, decisions, strict=True):
            if decision.approves and "call_id" in question:
                tools.needed.append(question["tool"])
                if decision.answer["args"] is not None:
                    tools.edits[question["call_id"]] = dumps(decision.answer["args"])

        team = graph.copies(root, tools.hand_off)
        if at.agent not in team:
            raise Unreadable(f'the run is with an agent "{at.agent}", to which "{root.name}" no longer leads')
        agent = self._agent = team[at.agent]
        tools.equip(agent)
        agent.mcp_servers = await servers.of_run(agent, root, steps.resources, self._config.shared_sessions)
        config = models.intercept([agent], config, self._respond)
        if not agent.model_settings.resolve(config.model_settings).retry:
            no_retries = ModelSettings(retry=ModelRetrySettings(max_retries=0))  # The engine waits without a worker.
            config = replace(config, model_settings=no_retries.resolve(config.model_settings))
        if "response" in entry:  # It comes at once, so its calls would outrun the guardrails that run beside it.
            agent.input_guardrails = [replace(each, run_in_parallel=False) for each in agent.input_guardrails]
            config.input_guardrails = [replace(each, run_in_parallel=False) for each in config.input_guardrails or ()]
        options["run_config"] = config
        options["hooks"] = hooks.for_a_turn(options.get("hooks"), agent, self._note_answer, has_started=at.has_started)

        said: list[Any] = [*map(items.of_prompt, self._said)]
        if at.state:
            state = await at.restore(team[root.name], self._context.value)
            approvals.decide(state, asked, decisions)
            if said and not self._pauses:
                state.add_input(said)
            result = self._result = Runner.run_streamed(team[root.name], state, **options)
        else:
            result = self._result = Runner.run_streamed(agent, at.history + said, **options)
        try:
            if result.current_agent is not agent:
                raise InvalidInput(f'The SDK takes another agent for "{agent.name}". Give each its own name.')
            if self._pauses:
                result.cancel("after_turn")
            async for _ in result.stream_events():
                pass
        except BaseException:
            result.cancel()
            await asyncio.wait([result.run_loop_task] if result.run_loop_task else [])
            raise
        return result

    async def _respond(self, request: models.Request) -> models.Response:
        steps = self._steps
        if self._answered is not None or self._pauses:
            raise RuntimeError(f"Version {agents.__version__} of the OpenAI Agents SDK did not stop after one turn.")
        self._result.cancel("after_turn")
        if "response" not in steps.journal.get(_REQUEST):
            await self._ask_model(request)
        self._answered = self._result.to_input_list()
        return dict(steps.journal.get(_REQUEST)["response"])

    async def _ask_model(self, request: models.Request) -> None:
        steps = self._steps
        if self._draft:  # The agent's own retry policy asks again.
            await steps.mailbox.save(self._draft.close(stands=False))
        draft = self._draft = Draft(steps, steps.number)
        try:
            if steps.recording:
                response = await replay.respond(steps.recording, self._config, steps.given, steps.number, request)
            else:
                response = await request.send(draft.write if steps.given.get("stream") or self._config.stream else None)
        except agents.ModelBehaviorError:
            steps.meter.report({}, None, request.name)  # The provider has answered, and may have billed that.
            raise
        self._draft, steps.awaits_model = None, False
        used = steps.meter.report(models.tokens_of(models.as_event(response).response.usage), None, request.name)
        output, self._tools.calls = response["output"], items.calls_in(response["output"])
        items.rename_reused_ids(self._tools.calls, self._result.input)
        calls = [(str(place), call["name"], call["arguments"]) for place, call in enumerate(self._tools.calls)]
        steps.changes.add(draft.close(stands=True))
        steps.changes.add(conversation.responded(steps.number, request.name, used, items.text_of(output), calls))
        steps.changes.add(steps.journal.put(_REQUEST, {"said": self._said, "response": response}))
        await self._save([*self._result.to_input_list(), *output])

    async def _end(self, result: RunResultStreaming) -> Outcome:
        steps, number, shown = self._steps, len(self._pauses) + 1, result.to_input_list()
        at = Snapshot(result.last_agent.name, None, context=self._context.changes(), shared=self._context.shared)
        at.session = self._session.held(f"session {steps.number} {number}") if self._session else None
        if self._has_answer and not result.interruptions:
            at.items = checked(result.to_input_list(mode="normalized"), "The conversation")
            at.output = checked(result.final_output, f'The output of "{steps.turn.run.name}"')
            # The answer is stored first, so that a chat's wait and a session's write never run its guardrails again.
            self._note_end_of_turn("final", at, shown)
            await steps.save()
            await self._write_session(at)
            return NextTurn() if steps.mailbox.unread else await self._conclude(at.output)
        at.keep(result)
        at.has_started = result.last_agent is self._agent
        if not result.interruptions:
            self._next = at, shown
            return NextTurn()
        asked = approvals.questions(result.interruptions, self._agent, self._tools.calls, self._tools.schemas)
        pause = {"number": number, "asked": asked, "delta": deltas.between(self._stored, json.loads(dumps(vars(at))))}
        steps.changes.add(steps.journal.put(f"pause {number}", {"pause": pause} | self._tools.unfinished))
        await self._save(shown)
        await approvals.ask(steps, number, asked)
        return Interrupted()

    async def _conclude(self, output: Any) -> Outcome:
        await conversation.wait_for_more(self._steps, output)
        return Complete(output)

    async def _write_session(self, at: Snapshot) -> None:
        if at.session and not self._session:
            raise Unreadable("the run has a session, and this worker's run_options give none")
        if at.session and self._session:
            await self._session.write(at.session)

    def _note_answer(self) -> None:
        self._has_answer = True

    def _begun(self) -> list[str]:
        places = enumerate(self._tools.calls)
        return [call["name"] for place, call in places if tool_calls.has_begun(self._steps, str(place))]

    def _fields(self, shown: list[Any]) -> dict[str, Any]:
        messages = items.as_messages(shown)
        return {"format": FORMAT} | self._history.transcript.store(messages, self._steps.changes.records)

    def _note_transcript(self, shown: list[Any]) -> None:
        """In the middle of the turn, the checkpoint still names what the turn began with."""
        steps = self._steps
        chain = {name: steps.checkpoint[name] for name in ("input", "final") if name in steps.checkpoint}
        steps.note_checkpoint(self._fields(shown) | chain)

    async def _save(self, shown: list[Any]) -> None:
        self._note_transcript(shown)
        with self._steps.calls.counting():
            await self._steps.save()

    def _note_end_of_turn(self, name: str, at: Snapshot, shown: list[Any]) -> None:
        steps = self._steps
        chain = self._history.carried.store(vars(at), steps.turn.run.id, steps.number, steps.changes.records)
        steps.note_end_of_turn(self._fields(shown) | {name: chain})
