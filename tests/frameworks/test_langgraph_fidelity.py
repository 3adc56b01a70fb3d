"""A graph does and answers what it does in a plain run: also when its turn is lost after any write."""

import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent, middleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import RemoveMessage, ToolMessage
from langgraph.channels import DeltaChannel, UntrackedValue
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState
from langgraph.managed import RemainingSteps
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Overwrite, RetryPolicy, Send, interrupt
from pydantic import BaseModel

from support.frameworks.langgraph import chat_model
from support.graphs import builder, finish, forget, graph, logs, plain
from support.probe import Probe
from support.scripted import begin, call, script
from support.scripted_server import named
from support.stepping import losing_each_write
from turnkeeper_workers import AgentConfig


def asks(*questions):
    return lambda state: {"log": [interrupt(each) for each in questions]}


def in_a_thread(state):
    begin("thread")
    return {"log": ["thread"]}


def joined():
    made = builder("a b b2", "a c", c=in_a_thread, d=logs("d"))
    return made.add_edge(["b2", "c"], "d").compile()


def sent(to):
    made = builder("+each sum", each=to)
    return made.add_conditional_edges(START, lambda state: [Send("each", {"log": [0] * n}) for n in (1, 2)]).compile()


def handing_over():
    inner = graph("a leave", leave=lambda state: Command(graph=Command.PARENT, goto="c", update={"log": ["left"]}))
    return graph("first", first=lambda state: Command(goto="inner"), inner=inner, c=logs("c"))


def invoking(inner):
    return graph("a outer b", outer=lambda state: {"log": [inner.invoke(state)["log"], inner.invoke({"log": []})]})


def functional():
    @task
    async def double(number):
        begin(f"double {number}")
        return number * 2

    @entrypoint()
    async def main(state):
        return [await double(1), interrupt("more"), await double(2)]

    return main


class Channels(TypedDict):
    log: Annotated[list, DeltaChannel(lambda old, writes: [*old, *(each for write in writes for each in write)])]
    scratch: Annotated[int, UntrackedValue]
    left: RemainingSteps


def channels():
    nodes = {"keep": lambda state: {"scratch": 7}, "read": lambda state: {"log": [state["scratch"], state["left"]]}}
    return graph("a keep b read", state=Channels, **nodes).with_config(recursion_limit=9)


@dataclass
class Point:
    at: tuple[int, int]


class Drawing(BaseModel):
    log: Annotated[list, operator.add]
    points: list[Point] = []


def typed():
    draw, read = lambda state: {"points": [Point((1, 2))]}, lambda state: {"log": [repr(state.points)]}
    return graph("draw read", state=Drawing, draw=draw, read=read)


def failing_once(state):
    if not Probe().notes("failed"):
        Probe().note("failed", "")
        raise ConnectionError
    return {"log": ["recovered"]}


def failing(state):
    raise ValueError("No")


def handled():
    def handle(state):
        return Command(update={"log": ["handled"]}, goto="after")

    return graph("a fail", fail=(failing, {"error_handler": handle}), after=logs("after"))


GRAPHS = {
    "parallel nodes and a join": joined,
    "a deferred node": lambda: graph("a a2 last", "b last", last=(logs("last"), {"defer": True})),
    "Send": lambda: sent(logs("each")),
    "Send to a subgraph": lambda: sent(graph("x y")),
    "nested subgraphs beside a node": lambda: graph("mid z", "a z", mid=graph("m low", low=graph("x y"))),
    "a subgraph that hands over": handing_over,
    "two interrupts in a node": lambda: graph("a ask b", ask=asks("one", "two")),
    "parallel interrupts": lambda: graph("p z", "q z", "a z", p=asks("p", "p again"), q=asks("q")),
    "a nested interrupt": lambda: graph("mid z", mid=graph("low m", low=graph("x ask y", ask=asks("deep")))),
    "an interrupt beside a subgraph": lambda: graph("ask z", "sub z", ask=asks("top"), sub=graph("x y w")),
    "interrupts in subgraphs out of step": lambda: graph(
        "early", "late", early=graph("ask x", ask=asks("early")), late=graph("y ask", ask=asks("late"))
    ),
    "graphs that a node invokes": lambda: invoking(graph("x ask", x=in_a_thread, ask=asks("inner"))),
    "breakpoints": lambda: builder("a sub b", sub=builder("x y").compile(interrupt_before=["y"])).compile(
        interrupt_before=["sub"], interrupt_after=["a"]
    ),
    "the functional API": functional,
    "channels that a checkpoint leaves out": channels,
    "Overwrite": lambda: graph("a reset b", reset=lambda state: {"log": Overwrite(["anew"])}),
    "a state of classes": typed,
    "a retry policy": lambda: graph("a b", b=(failing_once, {"retry_policy": RetryPolicy(0, jitter=False)})),
    "an error handler": handled,
}
IN_FLIGHT = {"parallel nodes and a join", "a deferred node", "Send", "Send to a subgraph", "parallel interrupts"}
IN_FLIGHT |= {"nested subgraphs beside a node", "interrupts in subgraphs out of step", "an interrupt beside a subgraph"}
"""Those in which one node may be under way while another's write is made."""


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_equals_a_plain_run(client, make_stepper, probe, monkeypatch, name):
    expected, starts = plain(GRAPHS[name](), {"log": ["given"]}), probe.starts
    stepper = make_stepper(AgentConfig(GRAPHS[name](), name="graph"), remember=True)

    def play():
        forget(probe)
        return finish(stepper, client.start("graph", input={"log": ["given"]}))

    for run, lost_at in losing_each_write(monkeypatch, play):
        assert run.result(0) == expected
        assert probe.starts >= starts and (probe.starts - starts).total() <= (lost_at and name in IN_FLIGHT)
        finished = [(it.data["turn"], it.data["step"]) for it in run.events() if it.type == "step.finished"]
        assert len(finished) == len(set(finished))


work = named("work")


def ask(label: str) -> str:
    """Ask a person."""
    return interrupt(label)


def fail(label: str) -> str:
    """Fail."""
    begin(label)
    raise ValueError(f"{label} is broken")


def flaky(label: str) -> str:
    """Fail the first time."""
    return str(failing_once({}))


@tool
def clear(label: str, runtime: ToolRuntime) -> Command:
    """Change the state."""
    said = runtime.state["messages"]
    result = ToolMessage(f"{len(said)} messages", tool_call_id=runtime.tool_call_id, artifact={"rows": [1]})
    return Command(update={"messages": [result]})


class Score(BaseModel):
    """The score."""

    label: str


def by_hand(model):
    async def respond(state):
        return {"messages": [await model.bind_tools([work, fail]).ainvoke(state["messages"])]}

    def drop_the_answer(state):
        return {"messages": [RemoveMessage(state["messages"][-1].id)]}

    tools = ToolNode([work, fail], handle_tool_errors=True)
    made = builder("model", "+tools model", state=MessagesState, model=respond, tools=tools, drop=drop_the_answer)
    return made.add_conditional_edges("model", tools_condition, {"tools": "tools", END: "drop"}).compile()


def supervising(model):
    helper = create_agent(model, [work], middleware=[middleware.HumanInTheLoopMiddleware({"work": True})])

    async def consult(label: str) -> str:
        """Ask another agent."""
        return (await helper.ainvoke({"messages": [script([call(label)], name="helper")]}))["messages"][-2].text

    return create_agent(model, [consult])


def with_middleware(*each):
    return lambda model: create_agent(model, [work, flaky], middleware=each)


AGENTS = {
    "a ToolNode that handles errors": (by_hand, [[call("a"), call("b", "fail")]]),
    "an agent as a node": (
        lambda model: graph("agent", state=MessagesState, agent=create_agent(model, [work])),
        [[call("a")]],
    ),
    "an agent in a tool": (supervising, [[call("a", "consult")]]),
    "tools that interrupt": (lambda model: create_agent(model, [ask]), [[call("a", "ask"), call("b", "ask")]]),
    "a tool's Command": (lambda model: create_agent(model, [clear]), [[call("a", "clear")]]),
    "structured output by a tool": (
        lambda model: create_agent(model, response_format=ToolStrategy(Score)),
        [[call("high", "Score")]],
    ),
    "an approval for each call": (
        with_middleware(middleware.HumanInTheLoopMiddleware({"work": True}, interrupt_mode="per_call")),
        [[call("a"), call("b")]],
    ),
    "a limit on requests": (
        with_middleware(middleware.ModelCallLimitMiddleware(run_limit=2)),
        [[call("a")], [call("b")], [call("c")]],
    ),
    "retries of a tool": (
        with_middleware(middleware.ToolRetryMiddleware(initial_delay=0, jitter=False)),
        [[call("a", "flaky")]],
    ),
}


def steady(output):
    fields = ("type", "content", "name", "tool_calls", "tool_call_id", "status", "artifact", "usage_metadata")
    return output | {"messages": [{name: each.get(name) for name in fields} for each in output["messages"]]}


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_equals_a_plain_run(client, make_stepper, url, probe, monkeypatch, name):
    build, turns = AGENTS[name]
    expected = steady(plain(build(chat_model(url)), {"messages": [script(*turns)]}))
    sent, starts = [note["sent"] for note in probe.notes("request")], probe.starts
    stepper = make_stepper(AgentConfig(build(chat_model(url)), name="agent"))

    def play():
        forget(probe)
        return finish(stepper, client.start("agent", script(*turns)))

    for run, lost_at in losing_each_write(monkeypatch, play):
        assert steady(run.result(0)) == expected
        assert [note["sent"] for note in probe.notes("request")] == sent
        assert (run.usage.requests, run.usage.input_tokens) == (len(sent), 10 * len(sent))
        assert probe.starts >= starts and (probe.starts - starts).total() <= bool(lost_at) * (len(turns[0]) - 1)
