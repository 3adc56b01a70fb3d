"""Graphs that are cut off in the middle of a superstep or a subgraph, and the run that follows."""

import asyncio
import operator
from typing import Annotated

from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt

from support.stepping import in_background
from support.waiting import event_types, until
from turnkeeper.chat.conversation import Conversation, writer_for
from turnkeeper_workers import AgentConfig, current_call


class State(MessagesState):
    refunded: Annotated[int, operator.add]


def calling(*tools):
    return AIMessage("", tool_calls=[{"name": name, "args": {}, "id": name} for name in tools])


def chain(*nodes):
    return StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile(name="graph")


def answer(state):
    return {"messages": [AIMessage("ok")]}


def said(run):
    return [each["content"] for each in run.result(0)["messages"]]


def test_what_an_unfinished_subgraph_has_done_is_not_done_again(client, make_stepper, probe):
    def refund() -> str:
        """Refund."""
        probe.note("start", "refund")
        return "refunded"

    def model(state):
        if state["messages"][-1].type == "tool":
            interrupt("Send a receipt?")
        return (
            answer(state) if any(it.type == "tool" for it in state["messages"]) else {"messages": [calling("refund")]}
        )

    inner = StateGraph(State).add_node(model).add_node("tools", ToolNode([refund])).add_edge(START, "model")
    inner.add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    stepper = make_stepper(
        StateGraph(State).add_node("in", inner.compile()).add_edge(START, "in").compile(name="graph")
    )
    client.start("graph", "one", thread="t")
    stepper.run()
    run = client.start("graph", "two", thread="t", on_busy="interrupt")
    stepper.run()

    assert (said(run), probe.starts) == (["one", "", "refunded", "two", "ok"], {"refund": 1})


def test_a_finished_calls_command_outlasts_its_superstep(client, make_stepper):
    def refund():
        """Refund."""
        return Command(update={"refunded": 5, "messages": [ToolMessage("R-9", tool_call_id="refund")]})

    def ask() -> str:
        """Ask."""
        return interrupt("Sure?")

    def model(state):
        return answer(state) if state["messages"][1:] else {"messages": [calling("refund", "ask")]}

    graph = StateGraph(State).add_node(model).add_node("tools", ToolNode([refund, ask])).add_edge(START, "model")
    graph.add_conditional_edges("model", lambda state: [Send("tools", [it]) for it in state["messages"][-1].tool_calls])
    stepper = make_stepper(graph.compile(name="graph"))
    client.start("graph", "one", thread="t")
    stepper.run()
    later = [client.start("graph", text, thread="t", on_busy="interrupt") for text in ("two", "three")]
    stepper.run()

    assert said(later[1])[2::2] == ["R-9", "two", "ok"] and later[1].output["refunded"] == 5


def test_a_message_whose_run_is_stopped_before_the_graph_has_it_is_heard(client, make_stepper, probe):
    async def deps(gate):
        probe.note("start", str(gate))
        await probe.await_gate(gate)

    stepper = make_stepper(AgentConfig(chain(answer), deps=deps))
    client.start("graph", "one", thread="t")
    client.start("graph", "two", thread="t", deps="never")
    with in_background(stepper.run):
        probe.wait_until(started={"never"})
        run = client.start("graph", "three", thread="t", on_busy="interrupt")

    assert said(run) == ["one", "ok", "two", "three", "ok"]


def test_text_that_is_cut_off_comes_after_the_results_of_open_calls(client, make_stepper):
    def model(state):
        return answer(state) if state["messages"][1:] else {"messages": [calling("refund")]}

    async def review(state):
        if state["messages"][-1].tool_calls:
            current_call().stream("Checking")
            await asyncio.Event().wait()

    first, stepper = client.start("graph", "one", thread="t"), make_stepper(chain(model, review))
    with in_background(stepper.run):
        until(lambda: "text.delta" in event_types(first))
        run = client.start("graph", "two", thread="t", on_busy="interrupt")

    assert [each["type"] for each in run.result(0)["messages"]] == ["human", "ai", "tool", "ai", "human", "ai"]


def test_a_refused_message_is_left_out_also_after_a_node_before_the_model(client, make_stepper):
    class Picky(FakeListChatModel):
        def _call(self, messages, *_, **__):
            assert "poison" not in [each.content for each in messages]
            return "ok"

    def prepare(state):
        return {"refunded": 1}

    def model(state):
        return {"messages": [Picky(responses=[]).invoke(state["messages"])]}

    started = [client.start("graph", text, thread="t") for text in ("one", "poison", "three", "four")]
    make_stepper(chain(prepare, model)).run()

    assert said(started[3]) == ["one", "ok", "three", "ok", "four", "ok"]


def test_streamed_text_that_the_state_does_not_keep_is_taken_off_the_screen(client, make_stepper, probe):
    async def route(state):
        current_call().stream("billing")
        await probe.await_gate("seen")

    chat = Conversation(client, "graph", writer_for("vercel-ai-7"), {"thread": "t"}, False, None)
    chat.writer.read({"messages": [{"id": "1", "role": "user", "parts": [{"type": "text", "text": "one"}]}]})
    events = iter(chat.post())
    with in_background(make_stepper(chain(route, answer)).run):
        assert any("billing" in each for each in events)
        probe.open("seen")
        rest = "".join(events)

    assert rest.index("reset-step") < rest.index('"delta":"ok"')
