"""One turn of an agent: a model request, and the tool calls that it asks for."""

from __future__ import annotations

import asyncio
import json
import time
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
from pydantic_ai.agent import AbstractAgent
from pydantic_graph import End

from turnkeeper.encoding import checked, dumps
from turnkeeper.redaction import excerpt
from turnkeeper.settings import Settings
from turnkeeper_workers.agent import failures, internals
from turnkeeper_workers.agent.calls import GRACE_SECONDS, Calls
from turnkeeper_workers.agent.capability import Turnkeeping
from turnkeeper_workers.agent.config import AgentConfig
from turnkeeper_workers.agent.deps import open_deps
from turnkeeper_workers.agent.history import History
from turnkeeper_workers.agent.journal import Journal
from turnkeeper_workers.agent.sessions import Sessions
from turnkeeper_workers.engine.bridge import Bridge
from turnkeeper_workers.engine.outcomes import Complete, Continue, Interrupted, Outcome
from turnkeeper_workers.engine.threads import Threads
from turnkeeper_workers.engine.turn import Changes, Turn


@dataclass
class Memory:
    """What a worker may keep of a run between its turns. It only saves reading and parsing."""

    input: str
    history: History = field(default_factory=History)


class AgentTurn:
    def __init__(
        self, turn: Turn, config: AgentConfig, settings: Settings, memory: Memory, bridge: Bridge, sessions: Sessions
    ) -> None:
        self._turn = turn
        self._config = config
        self._bridge = bridge
        self._sessions = sessions
        self._history = memory.history
        self._input: dict[str, Any] = json.loads(memory.input)
        self._max_turns = self._input.get("max_turns") or config.max_turns or settings.max_turns
        self._max_retries = settings.max_retries if config.max_retries is None else config.max_retries
        self._model_timeout = config.model_timeout or settings.model_timeout
        self._tool_timeout = config.tool_timeout or settings.tool_timeout

        self._checkpoint = turn.run.checkpoint or {}
        self._turns = turn.run.turns
        self._mail = turn.inbox(after=self._checkpoint.get("mail", 0))
        self._journal = Journal(turn, self._checkpoint)
        self._calls = Calls(turn, bridge, self._journal, self._mail, self._tool_timeout, self._halt)
        if self._checkpoint:
            self._messages, self._request = self._history.load(self._checkpoint, turn.read)
        else:
            given = turn.read(["history"]).get("history") if self._input.get("history") else None
            self._messages, self._request = ModelMessagesTypeAdapter.validate_json(given) if given else [], None

        self._changes = Changes()
        self._run: internals.Run | None = None
        self._task: asyncio.Task[Outcome] | None = None
        self._in_tools = False
        self._started_at = time.monotonic()
        self._halted: Outcome | None = None
        self._halted_at: float | None = None

    def play(self, threads: Threads) -> Outcome:
        loop = self._bridge.loop.loop
        self._turn.lease.on_stop = lambda: loop.call_soon_threadsafe(self._halt, Interrupted())  # type: ignore[assignment]
        return self._bridge.run(self._supervise(threads), self._give_up)

    async def _supervise(self, threads: Threads) -> Outcome:
        with AbstractAgent.using_thread_executor(threads):
            self._task = asyncio.create_task(self._advance())
        if self._turn.lease.stopped:
            self._halt(Interrupted())
        await asyncio.wait([self._task])
        self._halted_at = None
        outcome = self._outcome(self._task)
        abandoned = await self._calls.settle()
        self._changes.events += [("tool.abandoned", {"turn": self._turns, "tool": tool}) for tool in abandoned]
        if self._run and not isinstance(outcome, Continue | Complete):
            self._changes.usage = internals.dump_usage(self._run.usage)
        self._turn.changes = self._changes
        return outcome

    def _outcome(self, task: asyncio.Task[Outcome]) -> Outcome:
        try:
            return task.result()
        except BaseException as error:
            if self._halted or self._turn.lease.stopped:
                return self._halted or Interrupted()
            return failures.outcome_of(error, self._max_retries)

    async def _advance(self) -> Outcome:
        agent = self._config.agent
        await self._sessions.hold(agent)
        async with AsyncExitStack() as stack:
            deps = await open_deps(self._config, self._input.get("deps"), stack)
            run = self._run = await stack.enter_async_context(agent.iter(deps=deps, **self._arguments()))
            node = await self._walk(run)
            if run.result is None:
                if self._turns >= self._max_turns and self._turns == self._turn.run.turns and not self._in_tools:
                    return failures.turn_limit(self._max_turns)
                self._end_step(run, node)
                return Continue()
        if self._halted:  # A hook of the user's has turned the halt into a result.
            return self._halted
        assert run.result is not None
        output = checked(run.result.output, f'The output of "{self._turn.run.name}"')
        self._end_step(run, None)
        return Complete(output)

    def _arguments(self) -> dict[str, Any]:
        prompt, limits, run_id = self._input.get("prompt"), self._input.get("usage_limits"), self._turn.run.id
        response = next((each for each in reversed(self._messages) if isinstance(each, ModelResponse)), None)
        return {
            "user_prompt": internals.load(list[UserContent], prompt) if isinstance(prompt, list) else prompt,
            # Pydantic AI refuses a history that holds the run's own id. `restore` puts those messages back.
            "message_history": [message for message in self._messages if message.run_id != run_id],
            "run_id": run_id,
            "conversation_id": self._checkpoint.get("conversation"),
            "workspace": response and response.workspace_ref,
            "model": self._input.get("model"),
            "model_settings": self._input.get("model_settings"),
            "usage": internals.load(RunUsage, self._checkpoint.get("usage", {})),
            "usage_limits": internals.load(UsageLimits, limits) if limits else UsageLimits(request_limit=None),
            "capabilities": [Turnkeeping(self._calls)],
        }

    async def _walk(self, run: internals.Run) -> internals.Node:
        """Go from the stored node to the next model request after this turn's, or to the end."""
        if run.result is not None:
            return None
        node = await self._first_node(run)
        while not isinstance(node, End):
            if isinstance(node, ModelRequestNode):
                if self._in_tools or self._turns > self._turn.run.turns or self._turns >= self._max_turns:
                    break
                node = await self._ask_model(run, node)
                continue
            if isinstance(node, CallToolsNode):
                await self._store_response(run, node)
            node = await internals.advance(run, node, self._config.agent.event_stream_handler)
        return node

    async def _first_node(self, run: internals.Run) -> internals.Node:
        if self._checkpoint:
            held = self._checkpoint["agent"]
            if any(mail.kind == "retry" for mail in self._mail):
                held = internals.forgive_retries(held)
            return await internals.restore(run, held, self._messages, self._request)
        node = await internals.advance(run, run.next_node, self._config.agent.event_stream_handler)
        if isinstance(node, ModelRequestNode | CallToolsNode):
            self._take_checkpoint(run, node)
        return node

    async def _ask_model(self, run: internals.Run, node: internals.Node) -> internals.Node:
        requests = run.usage.requests
        try:
            node = await internals.advance(run, node, self._config.agent.event_stream_handler)
        except Exception:
            if (usage := internals.dump_usage(run.usage)) != self._checkpoint["usage"]:
                # The provider has billed a response that the run cannot use. A retry must not forget that.
                self._changes.checkpoint = self._checkpoint | {"usage": usage}
                self._changes.turns = self._turns + (run.usage.requests > requests)
            raise
        self._turns += 1
        if isinstance(response := run.all_messages()[-1], ModelResponse):
            self._changes.events += _response_events(response, self._turns)
        if isinstance(node, CallToolsNode):
            self._take_checkpoint(run, node)
        return node

    async def _store_response(self, run: internals.Run, node: CallToolsNode[Any, Any]) -> None:
        self._in_tools = True
        if self._changes.checkpoint is not None:
            changes, self._changes = self._changes, Changes()
            await self._bridge.errand(self._turn.save, changes)
        self._calls.begin(run, node.model_response, self._turns)

    def _end_step(self, run: internals.Run, node: internals.Node) -> None:
        self._take_checkpoint(run, node)
        self._changes.drop = self._journal.names()

    def _take_checkpoint(self, run: internals.Run, node: internals.Node) -> None:
        records: dict[str, str] = {}
        held, request = internals.capture(run, node)
        # Answers are for the calls of one response, so the inbox counts as read when the next one arrives.
        responded = self._turns > self._turn.run.turns
        self._checkpoint = {
            **self._history.store(run.all_messages(), request, records),
            **self._journal.store_state(records),
            "agent": held,
            "conversation": run.conversation_id,
            "usage": internals.dump_usage(run.usage),
            "mail": self._turn.run.mail if responded else self._checkpoint.get("mail", 0),
        }
        changes = self._changes
        changes.records |= records
        changes.checkpoint, changes.usage, changes.turns = self._checkpoint, self._checkpoint["usage"], self._turns

    def _halt(self, outcome: Outcome) -> None:
        if self._task and not self._task.done() and self._halted is None:
            self._halted, self._halted_at = outcome, time.monotonic()
            self._task.cancel()

    def _give_up(self) -> Outcome | None:
        """Keeps the time limits from the turn's own thread, which goes on when the loop does not."""
        now = time.monotonic()
        if blockage := self._bridge.loop.blockage:
            if self._turn.lease.stopped:
                return Interrupted()
            if now - blockage.since < self._tool_timeout:
                return None
            if blockage.label and blockage.label.run_id == self._turn.run.id:
                return failures.tool_timeout(blockage.label.tool, self._tool_timeout)
            return failures.loop_blocked(blockage.where, self._max_retries)
        if (halted_at := self._halted_at) and now - halted_at > GRACE_SECONDS:
            return self._halted  # Something has swallowed the cancellation.
        late: Outcome | None = None
        if not self._in_tools and now - self._started_at > self._model_timeout:
            late = failures.model_timeout(self._model_timeout, self._max_retries)
        elif self._in_tools and not self._calls.active and now - self._calls.idle_since > self._tool_timeout:
            late = failures.tool_timeout("a hook or validator around the calls", self._tool_timeout)
        if late:
            self._bridge.loop.loop.call_soon_threadsafe(self._halt, late)
        return None


def _response_events(response: ModelResponse, turn: int) -> list[tuple[str, dict[str, Any]]]:
    tokens = {"input_tokens": response.usage.input_tokens, "output_tokens": response.usage.output_tokens}
    text = {"text": excerpt(response.text)} if response.text else {}
    called = [
        ("tool.called", {"turn": turn, "call": str(place), "tool": call.tool_name[:200], "args": _arguments(call.args)})
        for place, call in enumerate(response.tool_calls)
    ]
    return [("model.responded", {"turn": turn, "model": response.model_name, **tokens, **text}), *called]


def _arguments(args: Any) -> str:
    return excerpt(args if isinstance(args, str) else dumps(args or {}))
