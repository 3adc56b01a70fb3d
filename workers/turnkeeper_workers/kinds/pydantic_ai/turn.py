"""One turn of an agent: a model request, and the tool calls that it asks for."""

from __future__ import annotations

from collections import Counter
from contextlib import AsyncExitStack
from typing import Any

from pydantic_ai import (
    CallToolsNode,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequestNode,
    ModelResponse,
    RunUsage,
    UsageLimits,
    UserPromptPart,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_graph import End

from turnkeeper.encoding import checked, dumps
from turnkeeper_workers.engine.outcomes import Complete, NextTurn, Outcome
from turnkeeper_workers.kinds.adapter import Cached, Unreadable, reading_a_checkpoint
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.deps import end_with_the_turn, open_deps
from turnkeeper_workers.kinds.pydantic_ai import run_state, tracing, versions
from turnkeeper_workers.kinds.pydantic_ai.capability import Durable, Listening, streaming_text_to
from turnkeeper_workers.kinds.pydantic_ai.checkpoints import FORMAT, dump_usage, load, load_content, load_usage
from turnkeeper_workers.kinds.pydantic_ai.history import History
from turnkeeper_workers.kinds.pydantic_ai.models import Connections
from turnkeeper_workers.kinds.pydantic_ai.replay import Replay
from turnkeeper_workers.kinds.pydantic_ai.run_state import Node, Run
from turnkeeper_workers.kinds.pydantic_ai.tools import Tools
from turnkeeper_workers.kinds.pydantic_ai.toolsets import Keeper
from turnkeeper_workers.kinds.pydantic_ai.workspace import WorkspaceTools
from turnkeeper_workers.steps import conversation, provider_errors
from turnkeeper_workers.steps.event_loops import Loops
from turnkeeper_workers.steps.streaming import Draft
from turnkeeper_workers.steps.turn import Steps
from turnkeeper_workers.steps.usage import TOKENS, price


class AgentTurn:
    def __init__(
        self, config: AgentConfig, steps: Steps, cached: Cached, connections: Connections, loops: Loops, is_traced: bool
    ) -> None:
        self._config, self._steps, self._is_traced = config, steps, is_traced
        self._connections = connections if steps.bridge.loop is loops.home else None
        checkpoint = steps.checkpoint
        self._history: History = cached.history or History()
        cached.history = self._history
        self._messages: list[ModelMessage]
        self._request: ModelMessage | None
        stored = checkpoint or steps.stored_before(FORMAT)
        self._messages, self._request = self._history.load(stored, steps.turn.read)
        if not checkpoint:
            added = steps.earlier.added if stored["history"] else steps.history_before()
            self._messages += ModelMessagesTypeAdapter.validate_json(dumps(added))
        state = checkpoint["run"] if checkpoint else {}
        self._state = run_state.forgive_retries(state) if steps.mailbox.retried else state
        self._usage: RunUsage = load_usage(checkpoint.get("usage", {}))
        self._unpriced: int = checkpoint.get("unpriced", 0)
        self._usd: float = checkpoint.get("usd", 0)
        """What the usage's own cost leaves out, as versions of Pydantic AI that keep none have taken turns."""
        if not versions.HAS_COSTS:
            self._usd += float(checkpoint.get("usage", {}).get("cost", 0))
        keeper = Keeper(steps.resources, config.shared_sessions, only_sessions=end_with_the_turn(config.deps))
        self._durable = Durable(steps, loops, keeper, self._state.get("retries", {}))
        self._draft: Draft | None = None
        self._end: tuple[dict[str, Any], dict[str, str]] | None = None
        """The checkpoint and the records that the next turn goes on from."""
        steps.awaits_model = True

    async def play(self) -> Outcome:
        steps, agent = self._steps, self._config.agent
        if self._connections:
            await self._connections.keep_open(steps.resources)
        async with AsyncExitStack() as stack:
            stack.enter_context(AbstractAgent.using_thread_executor(steps.bridge.loop.threads))
            deps = await open_deps(self._config.deps, agent.deps_type, steps.given.get("deps"), stack)
            run = self._run = await stack.enter_async_context(agent.iter(deps=deps, **self._arguments()))
            self._usage, self._durable.run = run.usage, run
            run_state.set_id(run, steps.turn.run.id)
            if run.result is None and (outcome := await self._walk(run)):
                return outcome
        assert run.result is not None
        return Complete(checked(run.result.output, f'The output of "{steps.turn.run.name}"'))

    def outcome_of(self, error: BaseException) -> Outcome:
        steps = self._steps
        if isinstance(error, Unreadable):
            return error.block(steps.turn.run.id)
        return provider_errors.outcome_of(error, steps.limits.max_retries, of_own_request=self._durable.tools is None)

    def finish(self, outcome: Outcome) -> None:
        steps = self._steps
        if isinstance(outcome, NextTurn) and self._end:
            steps.changes.records |= self._end[1]
            steps.note_end_of_turn(self._end[0])
            return
        if isinstance(outcome, Complete):
            steps.note_end_of_turn(self._checkpoint(self._run, None))
        self._count_usage()

    def _arguments(self) -> dict[str, Any]:
        given, run_id = self._steps.given, self._steps.turn.run.id
        prompt, limits = given.get("prompt"), given.get("usage_limits")
        response = run_state.last_response(self._messages)
        newer = {"run_id": run_id, "workspace": getattr(response, "workspace_ref", None)}
        return {name: value for name, value in newer.items() if name in versions.ITER_TAKES} | {
            "user_prompt": load_content(prompt),
            # Pydantic AI refuses a history that holds the run's own id. `restore` puts those messages back.
            "message_history": [message for message in self._messages if message.run_id != run_id],
            "conversation_id": self._steps.checkpoint.get("conversation"),
            "model": given.get("model"),
            "model_settings": given.get("model_settings"),
            "usage": self._usage,
            "usage_limits": load(UsageLimits, limits) if limits else UsageLimits(request_limit=None),
            "toolsets": [WorkspaceTools(given["workspace"]).toolset()] if "workspace" in given else None,
            "capabilities": [*self._capabilities(), self._durable],
        }

    def _capabilities(self) -> list[AbstractCapability[Any]]:
        steps, agent = self._steps, self._config.agent
        found = tracing.capabilities_for(agent) if self._is_traced else []
        if handler := agent.event_stream_handler:
            found.append(Listening(handler))
        if steps.given.get("stream") or self._config.stream:
            found.append(streaming_text_to(lambda text: self._draft.write(text) if self._draft else None))
        return [*found, Replay(steps.recording)] if steps.recording else found

    async def _walk(self, run: Run) -> Outcome | None:
        """Go from the stored node to the next model request after this turn's. None means that the run has ended."""
        steps, node = self._steps, await self._first_node(run)
        while not isinstance(node, End):
            if isinstance(node, CallToolsNode):
                node = await self._call_tools(run, node)
            elif not isinstance(node, ModelRequestNode):
                node = await run.next(node)
            elif self._durable.tools or steps.number > steps.turn.run.turns:
                # Leaving the run sets off its hooks' clean-up, which a plain run would not have seen here.
                records: dict[str, str] = {}
                self._end = self._checkpoint(run, node, records), records
                self._count_usage()
                return NextTurn()
            elif hindrance := await steps.hindrance():
                return hindrance
            else:
                node = await self._ask_model(run, node)
        return None

    async def _first_node(self, run: Run) -> Node:
        if self._steps.checkpoint:
            with reading_a_checkpoint():
                run_state.restore(run, self._state, self._messages, self._request)
                node = run_state.next_node(run, self._state, self._request)
            if isinstance(node, CallToolsNode):
                await self._prepare_calls(run, node.model_response)
            return node
        first: Node = run.next_node
        node = await run.next(first)
        if isinstance(node, ModelRequestNode) and self._steps.earlier.said:
            # Not as history: an agent with a history gets no system prompt.
            parts = [*node.request.parts]
            at = next((at for at, part in enumerate(parts) if isinstance(part, UserPromptPart)), len(parts))
            parts[at:at] = [UserPromptPart(load_content(each)) for each in self._steps.earlier.said]
            node.request.parts = parts
        if isinstance(node, ModelRequestNode | CallToolsNode):
            self._steps.note_checkpoint(self._checkpoint(run, node))
        return node

    async def _prepare_calls(self, run: Run, response: ModelResponse) -> None:
        tools = self._durable.tools = Tools(self._steps, run, response)
        await run_state.prepare_step(run, response)
        run_state.restore(run, self._state, self._messages, None)
        if block := tools.missing_tool():
            await self._steps.calls.park(block)

    async def _ask_model(self, run: Run, node: Node) -> Node:
        steps, requests = self._steps, run.usage.requests
        draft = self._draft = Draft(steps, steps.number + 1)
        run_state.enqueue(run, steps.mailbox.take_messages())
        try:
            node = await run.next(node)
        except Exception:
            is_streamed = steps.given.get("stream") or self._config.stream
            self._note_unusable_response(answered=run.usage.requests > requests and not is_streamed)
            raise
        steps.number, self._draft = steps.number + 1, None
        steps.changes.add(draft.close(stands=True))
        self._note_response(run.all_messages()[-1])
        if isinstance(node, CallToolsNode):
            steps.note_checkpoint(self._checkpoint(run, node))
        return node

    async def _call_tools(self, run: Run, node: CallToolsNode[Any, Any]) -> Node:
        steps = self._steps
        self._durable.tools, steps.awaits_model = self._durable.tools or Tools(steps, run, node.model_response), False
        with steps.calls.counting():
            if steps.changes.checkpoint is not None:
                self._count_usage()
                await steps.save()
        return await run.next(node)

    def _checkpoint(self, run: Run, node: Node, records: dict[str, str] | None = None) -> dict[str, Any]:
        state, request = run_state.capture(run, node, self._durable.retries)
        return {
            "format": FORMAT,
            **self._history.store(
                run.all_messages(), request, self._steps.changes.records if records is None else records
            ),
            **{name: amount for name, amount in (("unpriced", self._unpriced), ("usd", self._usd)) if amount},
            "run": state,
            "conversation": run.conversation_id,
            "usage": dump_usage(run.usage),
        }

    def _count_usage(self) -> None:
        usage = self._usage
        totals: Any = {
            name: getattr(usage, name, 0) for name in (*TOKENS, "requests", "tool_calls", "unmeasured_requests")
        }
        self._steps.meter.of_framework = Counter(
            totals | {"usd": float(getattr(usage, "cost", 0) or 0) + self._usd, "unpriced_requests": self._unpriced}
        )

    def _note_response(self, response: ModelMessage) -> None:
        if not isinstance(response, ModelResponse):
            return
        usage, steps = response.usage, self._steps
        is_unmeasured = bool(getattr(usage, "unmeasured_requests", 0))
        if versions.HAS_COSTS:
            usd = None if usage.cost is None else float(usage.cost)
        else:
            usd = price(vars(usage), response.model_name)
            self._usd += usd or 0
        self._unpriced += usd is None or is_unmeasured
        used = ({} if is_unmeasured else vars(usage)) | {"usd": usd}
        tokens: dict[str, Any] = {name: used[name] for name in TOKENS if name in used}
        steps.meter.attribute(response.model_name, tokens, usd)
        calls = [(str(place), call.tool_name, call.args) for place, call in enumerate(response.tool_calls)]
        steps.changes.add(conversation.responded(steps.number, response.model_name, used, response.text, calls))

    def _note_unusable_response(self, answered: bool) -> None:
        """The provider may have billed a response that the run cannot use. A retry must not forget that."""
        steps = self._steps
        if (usage := dump_usage(self._usage)) != (before := steps.checkpoint.get("usage", {})):
            self._unpriced += answered and usage.get("cost") == before.get("cost")
            steps.changes.checkpoint = steps.checkpoint | {"usage": usage, "unpriced": self._unpriced, "usd": self._usd}
            steps.changes.turns = steps.number + answered
