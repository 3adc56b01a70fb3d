"""One turn of an agent: a model request, and the tool calls that it asks for."""

from __future__ import annotations

import json
import weakref
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import (
    CallToolsNode,
    ModelMessagesTypeAdapter,
    ModelRequestNode,
    ModelResponse,
    RunUsage,
    UsageLimits,
    UserContent,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_graph import End

from turnkeeper import times
from turnkeeper.encoding import checked
from turnkeeper.settings import Settings
from turnkeeper_workers.engine.outcomes import Complete, Interrupted, NextTurn, Outcome, OverBudget
from turnkeeper_workers.engine.turn import Stop, Turn
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.deps import open_deps
from turnkeeper_workers.kinds.pydantic_ai import model_errors, run_state
from turnkeeper_workers.kinds.pydantic_ai.capability import Turnkeeping, deliver_messages
from turnkeeper_workers.kinds.pydantic_ai.history import History
from turnkeeper_workers.kinds.pydantic_ai.openings import Opening
from turnkeeper_workers.kinds.pydantic_ai.progress import Progress
from turnkeeper_workers.kinds.pydantic_ai.sessions import Sessions
from turnkeeper_workers.kinds.pydantic_ai.skimming import SkimmingNode
from turnkeeper_workers.kinds.pydantic_ai.workspace import WorkspaceTools
from turnkeeper_workers.steps.bridge import Bridge
from turnkeeper_workers.steps.calls import Calls
from turnkeeper_workers.steps.journal import Journal
from turnkeeper_workers.steps.mailbox import Mailbox
from turnkeeper_workers.steps.scope import Surroundings
from turnkeeper_workers.steps.streaming import Draft
from turnkeeper_workers.steps.thread_pool import Threads
from turnkeeper_workers.steps.turn import Limits, Supervision


@dataclass
class Memory:
    """What a worker may keep of a run between its turns. It only saves reading, parsing and setting up."""

    input: str
    history: History = field(default_factory=History)
    opening: Opening | None = None


@dataclass
class Host:
    """What all of a process's agent turns share."""

    agents: Mapping[str, AgentConfig]
    settings: Settings
    sessions: Sessions
    threads: Threads
    capabilities: Sequence[AbstractCapability[Any]]
    openings: weakref.WeakSet[Opening] | None
    """None if no run is to be kept open."""


class AgentTurn:
    def __init__(self, turn: Turn, host: Host, memory: Memory, bridge: Bridge) -> None:
        self._turn, self._host, self._memory, self._bridge = turn, host, memory, bridge
        self._config = host.agents[turn.run.name]
        self._input: dict[str, Any] = json.loads(memory.input)
        self._limits = Limits.of(self._input, self._config, host.settings)

        checkpoint = turn.run.checkpoint or {}
        journal = Journal(turn, checkpoint, self._input.get("state", {}))
        self._mailbox = Mailbox(turn, bridge, checkpoint, journal.values("message"))
        if not checkpoint:
            memory.history = History()  # A restored database may have lost what this worker has stored.
        self._progress = Progress(turn, memory.history, journal, self._mailbox)
        if checkpoint:
            self._messages, self._request = memory.history.load(checkpoint, turn.read)
        else:
            given = turn.read(["history"])["history"] if self._input.get("history") else None
            self._messages, self._request = ModelMessagesTypeAdapter.validate_json(given) if given else [], None

        self._supervision = Supervision(turn, bridge, self._limits)
        around = Surroundings(turn, journal, self._mailbox, host.agents, self._input.get("deps"))
        self._calls = Calls(around, bridge, self._limits.tool_timeout, self._supervision.halt)
        self._run: run_state.Run | None = None
        self._draft: Draft | None = None
        self._may_stay_open = False

    def play(self) -> Outcome:
        return self._supervision.run(self._begin, self._calls, self._host.threads, self._wind_up)

    def _wind_up(self, outcome: Outcome, abandoned: list[str]) -> None:
        progress = self._progress
        progress.changes.events += [("tool.abandoned", {"turn": progress.turns, "tool": tool}) for tool in abandoned]
        if self._draft and self._draft.text and self._turn.lease.stopped is Stop.CANCELLED:
            progress.note_interrupted(self._draft)
        if self._run and not isinstance(outcome, NextTurn | Complete):
            progress.note_usage(self._run.usage)
        self._turn.changes = progress.take()

    def _begin(self) -> Opening:
        opening = self._memory.opening
        if not (opening and not self._mailbox.retried and opening.resume(self, self._turn.run.checkpoint)):
            opening = self._memory.opening = Opening(self)
            if self._host.openings is not None:
                self._host.openings.add(opening)
        return opening

    async def open(self, stack: AsyncExitStack, run: run_state.Run | None) -> run_state.Run:
        agent = self._config.agent
        await self._host.sessions.hold(agent)
        deps, have_to_close = await open_deps(self._config, self._input.get("deps"), stack)
        if run is None:
            run = await stack.enter_async_context(agent.iter(deps=deps, **self._arguments()))
            self._may_stay_open = not self._input.get("workspace") and run_state.opens_unseen(agent, run, Turnkeeping)
        else:
            turnkeeping = run_state.reuse(run, deps, Turnkeeping)
            turnkeeping.calls, turnkeeping.mailbox = self._calls, self._mailbox
            self._may_stay_open = True
        self._may_stay_open &= self._host.openings is not None and not have_to_close
        self._run = run
        return run

    def kept_checkpoint(self, run: run_state.Run) -> dict[str, Any] | None:
        is_calm = not (self._supervision.halted or self._calls.have_left_work or run_state.has_work_in_flight(run))
        return self._progress.checkpoint if self._may_stay_open and is_calm else None

    def conclude(self, run: run_state.Run) -> Outcome:
        if halted := self._supervision.halted:  # A hook of the user's has turned the halt into a result.
            return halted
        assert run.result is not None
        output = checked(run.result.output, f'The output of "{self._turn.run.name}"')
        self._progress.note_end_of_step(run, None)
        return Complete(output)

    def _arguments(self) -> dict[str, Any]:
        prompt, limits, run_id = self._input.get("prompt"), self._input.get("usage_limits"), self._turn.run.id
        response = next((each for each in reversed(self._messages) if isinstance(each, ModelResponse)), None)
        patience = times.optional_seconds(
            self._input.get("answer_timeout", self._config.answer_timeout), "answer_timeout"
        )
        turnkeeping = Turnkeeping(self._calls, self._mailbox, bool(self._input.get("chat")), patience)
        return {
            "user_prompt": run_state.load(list[UserContent], prompt) if isinstance(prompt, list) else prompt,
            # Pydantic AI refuses a history that holds the run's own id. `restore` puts those messages back.
            "message_history": [message for message in self._messages if message.run_id != run_id],
            "run_id": run_id,
            "conversation_id": self._progress.checkpoint.get("conversation"),
            "workspace": response and response.workspace_ref,
            "model": self._input.get("model"),
            "model_settings": self._input.get("model_settings"),
            "usage": run_state.load(RunUsage, self._progress.checkpoint.get("usage", {})),
            "usage_limits": run_state.load(UsageLimits, limits) if limits else UsageLimits(request_limit=None),
            "toolsets": [WorkspaceTools(given).toolset()] if (given := self._input.get("workspace")) else None,
            "capabilities": [*self._host.capabilities, turnkeeping],
        }

    async def walk(self, run: run_state.Run) -> Outcome | None:
        """Go from the stored node to the next model request after this turn's. None means that the run has ended."""
        progress, node = self._progress, await self._first_node(run)
        while not isinstance(node, End):
            if not isinstance(node, ModelRequestNode):
                if isinstance(node, CallToolsNode):
                    await self._store_response(run, node)
                node = await run_state.advance(run, node, self._config.agent.event_stream_handler, Turnkeeping)
            elif progress.responded or self._calls.run:
                progress.note_end_of_step(run, node)
                return NextTurn()
            elif progress.turns >= self._limits.max_turns:
                return model_errors.turn_limit(self._limits.max_turns)
            elif self._turn.run.budgeted and not await self._bridge.errand(self._turn.may_spend):
                return OverBudget()
            elif await self._bridge.is_stopped():
                return Interrupted()
            else:
                node = await self._ask_model(run, node)
        return None

    async def _first_node(self, run: run_state.Run) -> run_state.Node:
        if checkpoint := self._progress.checkpoint:
            held = run_state.forgive_retries(checkpoint["agent"]) if self._mailbox.retried else checkpoint["agent"]
            node = await run_state.restore(run, held, self._messages, self._request)
            if run_state.is_a_new_request(node) and not run_state.shows_history_before_a_request(run, Turnkeeping):
                return SkimmingNode(node.request, self._memory.history.ordinary_from)
            return node
        node = await run_state.advance(run, run.next_node, self._config.agent.event_stream_handler, Turnkeeping)
        if isinstance(node, ModelRequestNode | CallToolsNode):
            self._progress.note_checkpoint(run, node)
        return node

    async def _ask_model(self, run: run_state.Run, node: run_state.Node) -> run_state.Node:
        progress, requests = self._progress, run.usage.requests
        handler: run_state.EventHandler | None = self._config.agent.event_stream_handler
        if self._input.get("stream") or self._config.stream:
            self._draft = Draft(self._turn, self._bridge, progress.turns + 1, handler)
        deliver_messages(run, self._mailbox)
        try:
            node = await run_state.advance(run, node, self._draft.handle if self._draft else handler, Turnkeeping)
        except Exception:
            progress.note_unusable_response(run.usage, answered=run.usage.requests > requests and not self._draft)
            raise
        progress.note_response(run.all_messages()[-1], self._draft)
        self._draft = None
        if isinstance(node, CallToolsNode):
            progress.note_checkpoint(run, node)
        return node

    async def _store_response(self, run: run_state.Run, node: CallToolsNode[Any, Any]) -> None:
        ends_at_once = self._may_stay_open and not self._config.agent.event_stream_handler
        self._calls.begin(run, node.model_response, self._progress.turns, ends_at_once=ends_at_once)
        if self._progress.changes.checkpoint is not None:
            await self._bridge.save(self._progress.take())
