"""One turn of a graph: a superstep, with the interrupts that it raises. A subgraph's superstep is a turn too."""

from __future__ import annotations

import json
from contextlib import AsyncExitStack
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import LastValue
from langgraph.errors import is_invalid_resume
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from turnkeeper.encoding import checked
from turnkeeper.errors import InvalidInput
from turnkeeper.transcript import Message
from turnkeeper_workers.engine.outcomes import Complete, Fail, NextTurn, Outcome, Retry
from turnkeeper_workers.kinds.adapter import Unreadable
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.langgraph import interrupts, invoking, messages, models, nodes, values
from turnkeeper_workers.kinds.langgraph.calls import Attempt
from turnkeeper_workers.kinds.langgraph.invoking import Ending
from turnkeeper_workers.kinds.langgraph.saver import ROOT, Graph, Level, OneSuperstep, Saver, level
from turnkeeper_workers.kinds.langgraph.sessions import Sessions
from turnkeeper_workers.steps import conversation, errors, provider_errors
from turnkeeper_workers.steps.history import History
from turnkeeper_workers.steps.turn import Steps

FORMAT = "langgraph/1"
_INTERRUPTS = "interrupts"


class GraphTurn:
    def __init__(self, config: AgentConfig, graph: Graph, steps: Steps, history: History) -> None:
        """`graph` is the durable copy of the agent."""
        self._config, self._steps, self._history = config, steps, history
        self._is_first = not steps.checkpoint.keys() & {"input", "final"}
        self._has_begun = bool(steps.journal.names())
        stored = values.unpack(json.loads(history.carried.text) or {"value": {"graphs": {}}})
        self._given_history: list[Message] = []
        if self._is_first:
            stored = {"graphs": self._opening(graph, stored["graphs"].get(ROOT))}
        self._answer: dict[str, Any] | None = stored.get("answer")
        """The output, once the graph has ended."""
        self._saver = Saver(steps, stored["graphs"])
        self._graph = graph.copy({"checkpointer": self._saver})
        sessions = Sessions(steps.resources, nodes.tools_in(config.agent), config.shared_sessions)
        self._attempt = Attempt(steps, self._saver, sessions)
        self._streams = bool(steps.given.get("stream") or config.stream)
        self._listener = models.Listener(steps, self._streams)

    def _opening(self, graph: Graph, before: dict[str, Any] | None) -> dict[str, Any]:
        """The state that the run before has left, without what that still had to do."""
        state = before["checkpoint"]["channel_values"] if before else {}
        if invoking.takes_messages(graph) or self._steps.given.get("history"):
            self._given_history, is_all = self._history.lacking(
                self._steps, lambda: messages.to_transcript(messages.of_state(_messages_in(state)))
            )
            if not is_all and isinstance(graph.channels["messages"], LastValue):  # The input takes their place.
                self._given_history = self._steps.history_before() + self._steps.earlier.unanswered()
            elif is_all:
                state.pop("messages", None)
        if before:
            own = [write for writes in before["writes"].values() for write in writes]
            _apply(graph, state, own + self._steps.earlier.writes)
        _forget_untracked(graph, state)
        return {ROOT: before | {"writes": {}, "due": []}} if before else {}

    async def play(self) -> Outcome:
        steps, name = self._steps, self._steps.turn.run.name
        if "model" in steps.given:
            raise InvalidInput(f'The graph "{name}" chooses its own models. Fork it again without a model.')
        nodes.check_unsafe(self._config.agent, steps.limits.unsafe_tools)
        if self._answer and not (self._has_begun or self._has_messages):
            await conversation.wait_for_more(steps, self._reply())
            return Complete(self._output())
        steps.number += 1
        if not self._has_begun and (hindrance := await steps.hindrance()):
            return hindrance
        async with AsyncExitStack() as stack:
            self._attempt.context = await invoking.open_context(self._config, steps.given.get("deps"), stack)
            ending = await self._superstep()
        self._answer = None
        if ending.is_drained:
            return NextTurn()
        self._answer = {"output": self._saver.dump(ending.output, f'The output of "{name}"')}
        if steps.given.get("chat") or self._has_messages:
            return NextTurn()  # The answer is stored first, for whoever reads it while the run waits.
        await conversation.wait_for_more(steps, None)
        return Complete(self._output())

    def outcome_of(self, error: BaseException) -> Outcome:
        error = self._saver.refusal or error
        if isinstance(error, Unreadable):
            return error.block(self._steps.turn.run.id)
        of_own_request = any(cause is each for cause in errors.causes(error) for each in self._listener.errors)
        self._steps.has_failed_in_a_request = of_own_request
        return provider_errors.outcome_of(error, self._steps.limits.max_retries, of_own_request=of_own_request)

    def finish(self, outcome: Outcome) -> None:
        steps = self._steps
        if isinstance(outcome, Complete) and (unread := steps.mailbox.unread):
            steps.changes.events.append(("message.unread", {"messages": len(unread)}))
        if steps.number == steps.turn.run.turns:
            return
        if isinstance(outcome, NextTurn | Complete):
            steps.note_end_of_turn({"format": FORMAT, **self._store_transcript(), **self._store_graphs()})
            return
        steps.changes.add(self._saver.take())
        for slot in [*self._attempt.raised] if isinstance(outcome, Fail | Retry) else ():
            steps.changes.add(self._attempt.forget_error(slot))
        roots = [each for each in steps.journal.values("graph") if each["key"] == ROOT]
        has_its_input = any(each["metadata"]["source"] != "input" for each in roots)
        if (self._is_first or "final" in steps.checkpoint) and has_its_input and not self._saver.refusal:
            # The transcript shows the prompt while its first superstep waits.
            before = steps.checkpoint or {"format": FORMAT, "state": steps.first_state}
            steps.changes.checkpoint = before | self._store_transcript() | {"taken": steps.journal.values("message")}

    async def _superstep(self) -> Ending:
        """It is invoked again in the same turn once its interrupts have their answers."""
        steps, saver, tools = self._steps, self._saver, nodes.tools_of(self._config.agent)
        nodes.attempt.set(self._attempt)
        asked, error = steps.journal.get(_INTERRUPTS), None
        input = None if self._has_begun else self._input()
        while True:
            if asked and error is None:
                input = Command(resume=await interrupts.answers(steps, asked, tools))
            try:
                ending = await self._invoke(input)
            except Exception as invalid:
                if error or not is_invalid_resume(invalid):
                    raise
                input, error = None, str(invalid)  # With no answer, the interrupt is raised again.
                continue
            if not ending.interrupts:
                return ending
            questions = [interrupts.question(node, each, tools) for node, each in ending.interrupts]
            asked, error = {"round": asked.get("round", 0) + 1, "open": questions, "error": error}, None
            steps.changes.add(saver.take(with_interrupts=True))
            steps.changes.add(steps.journal.put(_INTERRUPTS, asked))
            await steps.save()

    async def _invoke(self, input: Any) -> Ending:
        level.set(Level(self._graph, namespace=ROOT))
        self._attempt.raised.clear()
        own, run = (self._graph.config or {}).get("configurable", {}), self._steps.turn.run
        config: RunnableConfig = {
            "configurable": {"thread_id": own.get("thread_id", run.first_id if run.position else run.id)},
            "callbacks": [self._listener],
        }
        options = {"context": self._attempt.context, "control": OneSuperstep(self._saver)}
        ending = await invoking.invoke(self._graph, input, config, streams=self._streams, **options)
        self._saver.check()
        if ending.at_a_breakpoint:
            raise InvalidInput("A graph that an edge or middleware invokes has a static breakpoint. Use interrupt().")
        return ending

    def _input(self) -> Any:
        steps = self._steps
        if self._is_first:
            history = self._given_history
            return invoking.first_input(self._graph, steps.turn.run.name, steps.given, history)
        if not (self._has_messages and (self._answer or self._asks_a_model_next())):
            return None
        self._saver.with_input = {f"message {it.number}": {"message": it.number} for it in steps.mailbox.unread}
        update = {"messages": [*map(messages.prompt, steps.mailbox.take_messages())]}
        return update if self._answer else Command(update=update)

    @property
    def _has_messages(self) -> bool:
        return bool(self._steps.mailbox.unread) and invoking.takes_messages(self._graph)

    def _asks_a_model_next(self) -> bool:
        """Anywhere else a message would come between a call and its result, or go unanswered. It then waits."""
        root, graph, said = self._saver.graphs[ROOT], self._config.agent, self._messages()
        if len(self._saver.graphs) > 1 or root["writes"] or isinstance(graph.channels["messages"], LastValue):
            return False
        if not said or isinstance(said[-1], AIMessage) or messages.pending_calls({"messages": said}):
            return False
        due = [name for name in root["due"] if name in graph.nodes and not name.endswith(".after_agent")]
        return any(name.endswith(".before_model") or models.shown_by([graph.nodes[name].bound]) for name in due)

    def _messages(self, key: str = ROOT) -> list[Any]:
        state = self._saver.graphs[key]["checkpoint"]["channel_values"]
        return messages.of_state({"messages": self._saver.load(state.get("messages"))})

    def _reply(self) -> str:
        return next((str(each.text) for each in reversed(self._messages()) if isinstance(each, AIMessage)), "")

    def _output(self) -> Any:
        assert self._answer
        return checked(self._saver.load(self._answer["output"]), f'The output of "{self._steps.turn.run.name}"')

    def _store_transcript(self) -> dict[str, Any]:
        """A subgraph's messages reach its parent only when it ends. A thread's next run may need them before."""
        shown = self._messages()
        for key in [key for key, each in self._saver.graphs.items() if key != ROOT and "due" in each]:
            known = {each.id or each.model_dump_json() for each in shown}
            shown += [each for each in self._messages(key) if (each.id or each.model_dump_json()) not in known]
        return self._history.transcript.store(messages.to_transcript(shown), self._steps.changes.records)

    def _store_graphs(self) -> dict[str, Any]:
        """A graph that ran inside a call has ended with that call."""
        stored: dict[str, Any] = {"graphs": {key: it for key, it in self._saver.graphs.items() if "due" in it}}
        if self._answer:
            stored["answer"] = self._answer
            _forget_untracked(self._graph, stored["graphs"][ROOT]["checkpoint"]["channel_values"])
        steps = self._steps
        chain = self._history.carried.store(values.pack(stored), steps.turn.run.id, steps.number, steps.changes.records)
        return {"final" if self._answer else "input": chain}


def _messages_in(state: dict[str, Any]) -> dict[str, Any]:
    return {"messages": values.load(state.get("messages"))}


def _apply(graph: Graph, state: dict[str, Any], writes: list[Any]) -> None:
    """LangGraph would drop what the finished nodes of a superstep that was cut off have written."""
    fields = graph.builder.channels if isinstance(graph, CompiledStateGraph) else {}
    for name, update in writes:
        if name in fields and name != "messages":
            empty: Any = graph.channels[name]
            channel = empty.from_checkpoint(values.load(state[name])) if name in state else empty.copy()
            channel.update([values.load(update)])
            state[name] = values.dump(channel.get(), "The graph's state")


def _forget_untracked(graph: Graph, state: dict[str, Any]) -> None:
    for name, channel in graph.channels.items():
        if isinstance(channel, nodes.Untracked):
            state.pop(name, None)
