"""What a graph gets of the engine, and what is refused because it would go wrong."""

import operator
import subprocess
import sys
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa
from langchain.agents import create_agent, middleware
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.channels import DeltaChannel
from langgraph.errors import GraphRecursionError
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt
from pydantic import BaseModel

from support.frameworks.langgraph import chat_model
from support.graphs import Log, builder, finish, forget, graph, plain
from support.probe import Probe
from support.provider import chunks_of, completion, event_stream, serving
from support.scripted import begin, call, model, script
from support.scripted_server import named
from support.stepping import in_background, losing_each_write, take_over
from support.waiting import event_types, results, until
from turnkeeper.store.db.tables import records
from turnkeeper_workers import AgentConfig, crash_test, run_child, sleep, step

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
EMPTY = {"log": []}
work = named("work")


@pytest.fixture
def start(client, make_stepper):
    """Takes the run's turns until it stands still. Returns the run and its stepper."""

    def start(agent, prompt=None, *, config=None, **options):
        stepper = make_stepper(AgentConfig(agent, name="graph", **config or {}))
        run = client.start("graph", prompt, **({} if prompt else {"input": EMPTY}) | options)
        stepper.run()
        return run.refresh(), stepper

    return start


def asks(value, **options):
    return lambda state: {"log": [interrupt(value, **options)]}


def test_a_turn_is_one_superstep_also_of_a_subgraph(client, make_stepper, probe):
    run, stepper = client.start("graph", input=EMPTY), make_stepper(graph("a sub z", "b", sub=graph("x y")))
    started = []
    while stepper.step():
        started.append("".join(sorted(probe.starts)))

    assert started == ["ab", "abx", "abxy", "abxyz"]
    steps = [it.data["step"] for it in run.events() if it.type == "step.finished"]
    assert steps[2:] == ["sub/x", "sub/y", "z"]


def test_a_finished_node_is_not_repeated_when_the_one_beside_it_is_cut_off(client, make_stepper, probe):
    async def slow(state):
        return {"log": [await work("slow", "go")]}

    run, stepper = client.start("graph", input=EMPTY), make_stepper(graph("quick", "slow", slow=slow))
    with in_background(stepper.run):
        until(lambda: "step.finished" in event_types(run) and "slow" in probe.starts)
        take_over(stepper, run)
        probe.open("go")
    stepper.run()

    assert (run.result(0), probe.starts) == ({"log": ["quick after 0", "slow ok"]}, {"quick": 1, "slow": 2})


@pytest.mark.parametrize("value", [None, False, {"to": "ada"}])
def test_an_interrupt_is_a_request_and_returns_what_is_supplied(start, value):
    run, stepper = start(graph("sub", sub=graph("ask", ask=asks({"draft": "Hello"}))))
    [request] = run.waiting_for
    assert (run.status, request.kind, request.tool, request.args) == ("waiting", "external", "sub", {"draft": "Hello"})
    run.supply(value)
    stepper.run()

    assert run.result(0) == {"log": [value]}


def test_an_answer_that_the_response_schema_rejects_is_asked_for_again(start):
    run, stepper = start(graph("ask", ask=asks("How many?", response_schema=int)))
    assert run.waiting_for[0].metadata["response_schema"] == {"type": "integer"}
    run.supply("many")
    stepper.run()
    assert "valid integer" in run.refresh().waiting_for[0].metadata["error"]
    run.supply(3)
    stepper.run()

    assert run.result(0) == {"log": [3]}


@pytest.mark.parametrize(
    "stopping",
    [lambda: graph("a ask b", ask=asks("Go on?")), lambda: builder("a b").compile(interrupt_before=["b"])],
    ids=["interrupt", "breakpoint"],
)
def test_a_denial_fails_the_run_and_a_fork_asks_again(start, probe, stopping):
    run, stepper = start(stopping())
    run.deny("Not today")
    stepper.run()
    assert (run.refresh().error.type, probe.starts) == ("InterruptDenied", {"a": 1})
    assert "Not today" in run.error.message and "fork the run at turn 1" in run.error.message

    assert (finish(stepper, run.fork(1)).status, probe.starts) == ("completed", {"a": 1, "b": 1})


def guarded(url, *decisions):
    approving = middleware.HumanInTheLoopMiddleware({"work": {"allowed_decisions": [*decisions]}})
    return create_agent(chat_model(url), [work], middleware=[approving])


def test_a_decision_that_the_middleware_does_not_allow_runs_nothing(start, url, probe):
    run, stepper = start(guarded(url, "approve"), script([call("a")]))
    run.approve(args={"label": "b"})
    stepper.run()
    assert '"edit" is not allowed' in run.refresh().waiting_for[0].metadata["error"]
    run.deny()
    stepper.run()

    assert (run.refresh().error.type, probe.starts) == ("InterruptDenied", {})


def test_a_tool_that_a_person_answers_for_takes_what_is_supplied(start, url, probe):
    run, stepper = start(guarded(url, "respond", "reject"), script([call("a")]))
    run.supply("Blue")
    stepper.run()

    assert (results(run), probe.starts) == (["Blue"], {})


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("limit", [3, 4])
def test_the_recursion_limit_counts_across_turns(start, probe, limit, nested):
    made = (graph("sub", sub=graph("a b c")) if nested else graph("a b c")).with_config(recursion_limit=limit)
    try:
        expected = plain(made, EMPTY)
    except GraphRecursionError:
        expected = "GraphRecursionError"
    starts = probe.starts
    forget(probe)
    run, _ = start(made)

    assert (run.output or run.error.type, probe.starts) == (expected, starts)
    assert run.status == ("failed" if limit == 3 else "completed")


def test_a_run_goes_on_under_a_higher_recursion_limit(start, make_stepper, probe):
    run, _ = start(graph("a b c").with_config(recursion_limit=2))
    assert "with_config(recursion_limit=" in run.error.message
    run.retry()
    make_stepper(graph("a b c")).run()

    assert (run.refresh().status, probe.starts) == ("completed", {"a": 1, "b": 1, "c": 1})


@dataclass
class Caller:
    user: str
    level: int = 1


def test_deps_are_the_context(start):
    made = StateGraph(Log, context_schema=Caller).add_node("a", lambda state, runtime: {"log": [repr(runtime.context)]})
    made = made.set_entry_point("a").compile()

    assert start(made, deps={"user": "ada"})[0].output == {"log": ["Caller(user='ada', level=1)"]}
    assert "not a valid Caller" in start(made, deps={"level": 2})[0].error.message
    assert start(made, config={"deps": lambda: Caller("made")})[0].output == {"log": ["Caller(user='made', level=1)"]}


def test_a_follow_up_has_the_whole_state(start):
    class State(MessagesState):
        log: Annotated[list, operator.add]

    first, stepper = start(graph("a", state=State), input={"log": ["given"], "messages": [["user", "Hello"]]})
    second = finish(stepper, first.follow_up("More")).result(0)

    assert [each["content"] for each in second["messages"]] == ["Hello", "More"]
    assert second["log"] == ["given", "a after 1", "a after 2"]


def test_a_graph_without_messages_takes_json_as_a_prompt_and_no_text(start):
    assert start(graph("a"), '{"log": [1]}')[0].output == {"log": [1, "a after 1"]}
    assert "Start it with input=" in start(graph("a"), "Hello")[0].error.message
    assert "no chat" in start(graph("a"), chat=True)[0].error.message


def test_a_chat_takes_each_message_once_whichever_write_is_its_turns_last(client, make_stepper, url, monkeypatch):
    stepper, prompt = make_stepper(AgentConfig(guarded(url, "approve"), name="agent")), script([call("a")])

    def play():
        run = client.start("agent", prompt, chat=True)
        stepper.run()
        run.send("Hurry")
        finish(stepper, run).send("Thanks", end=True)
        return finish(stepper, run)

    for run, _ in losing_each_write(monkeypatch, play):
        said = [each["content"] for each in run.result(0)["messages"]]
        assert (said, run.usage.requests) == ([prompt, "", "a ok", "Hurry", "done", "Thanks", "done"], 3)


def test_a_node_can_wait_and_start_a_graph_as_a_child(client, make_stepper, url, probe):
    child = create_agent(chat_model(url), name="child")

    async def wait(state):
        await step("effect", begin, "effect")
        await sleep("1d")
        return {"log": [(await run_child(child, script())).output["messages"][-1].text]}

    run = finish(make_stepper(graph("wait", "a", wait=wait), child), client.start("graph", input=EMPTY))

    assert (run.result(0), probe.starts) == ({"log": ["a after 0", "done"]}, {"a": 1, "effect": 1})


def standing_text(run):
    texts = {}
    for event in (each for each in run.events() if each.type.startswith("text.")):
        key = event.data["attempt"], event.data.get("step")
        if event.type == "text.delta":
            texts[key] = texts.get(key, "") + event.data["text"]
        else:
            texts = {it: text for it, text in texts.items() if it[0] != key[0] or key[1] not in (None, it[1])}
    return {step: text for (_, step), text in texts.items()}


def test_each_node_streams_its_own_text(start, url):
    chat = chat_model(url)

    def says(text, chat=chat):
        return lambda state: {"log": [chat.invoke(script([model(text=text)])).text]}

    hidden = says("Hidden", chat.with_config(tags=["nostream"]))
    run, _ = start(graph("a", "sub", "c", a=says("First"), sub=graph("b", b=says("Second")), c=hidden), stream=True)

    assert (standing_text(run), run.usage.requests) == ({"a": "First", "sub/b": "Second"}, 3)


@pytest.mark.parametrize("kept", [0, 2])
@pytest.mark.parametrize("options", [{}, {"require_finish_signal": True}])
def test_a_stream_with_no_finish_reason_is_retried(start, options, kept):
    whole = completion({"role": "assistant", "content": "A whole answer"})
    replies = [event_stream(chunks_of(whole[2])[:kept], end=b""), whole]
    with serving(lambda body: replies.pop(0)) as url:
        run, stepper = start(create_agent(chat_model(url, **options)), "Hello", stream=True)
        assert (run.status, standing_text(run)) == ("waiting", {})
        finish(stepper, run)

    assert run.result(0)["messages"][-1]["content"] == standing_text(run)["model"] == "A whole answer"


def falling_back(url):
    first, second = chat_model(url), ChatOpenAI(model="gpt-4o-mini", base_url=url, api_key="scripted")
    chain = first.with_fallbacks([second])
    return {
        "middleware": create_agent(first, middleware=[middleware.ModelFallbackMiddleware(second)]),
        "with_fallbacks": graph("a", state=MessagesState, a=lambda it: {"messages": chain.invoke(it["messages"])}),
    }


@pytest.mark.parametrize("how", ["middleware", "with_fallbacks"])
def test_a_fallback_model_counts_for_limits_and_has_its_own_price(client, start, url, how):
    client.set_limit("model:openai:gpt-4o-mini", concurrency=0)
    run, stepper = start(falling_back(url)[how], script([model(status=503)]))
    assert run.status == "queued"
    client.set_limit("model:openai:gpt-4o-mini", concurrency=1)
    stepper.run()

    assert (run.refresh().status, run.usage.requests, run.usage.usd) == ("completed", 1, pytest.approx(4.5e-6))


def test_a_slow_model_is_retried_and_a_slow_node_fails(start, url, probe):
    async def slow(state):
        await work("slow", "go")

    asking, _ = start(create_agent(chat_model(url)), script([model(gate="go")]), config={"model_timeout": 0.05})
    working, _ = start(graph("slow", slow=slow), config={"tool_timeout": 0.05})
    probe.open("go")

    assert (asking.status, "model_timeout" in asking.reason) == ("waiting", True)
    assert (working.error.type, 'node "slow"' in working.error.message) == ("ToolTimeout", True)


@pytest.mark.parametrize("unsafe", [[], ["fail"]])
def test_a_retry_repeats_only_the_tool_that_raised_and_asks_first_if_it_is_unsafe(start, url, probe, unsafe):
    async def fail(label: str) -> str:
        """Fail until mended."""
        begin(label)
        return "mended" if Probe().is_open("mended") else str(1 / 0)

    agent, prompt = create_agent(chat_model(url), [work, fail]), script([call("a"), call("b", "fail")])
    run, stepper = start(agent, prompt, config={"unsafe_to_repeat": unsafe})
    assert run.error.type == "ZeroDivisionError"
    probe.open("mended")
    run.retry()
    stepper.run()
    if unsafe:
        assert (run.refresh().waiting_for[0].kind, probe.starts["b"]) == ("unsafe_call", 1)
        run.deny("It stays broken")
        stepper.run()

    assert results(run) == ["a ok", "It stays broken" if unsafe else "mended"]
    assert probe.starts == {"a": 1, "b": 1 if unsafe else 2}


def test_an_unsafe_node_that_was_cut_off_is_not_repeated(client, make_stepper, probe):
    async def pay(state):
        return {"log": [await work("pay", "go")]}

    stepper = make_stepper(AgentConfig(graph("pay b", pay=pay), unsafe_to_repeat=["pay"]))
    run = client.start("graph", input=EMPTY)
    with in_background(stepper.run):
        probe.wait_until(started={"pay"})
        take_over(stepper, run)
        probe.open("go")
    stepper.run()
    run.supply({"log": ["paid"]})
    stepper.run()

    assert (run.result(0), probe.starts) == ({"log": ["paid", "b after 1"]}, {"pay": 1, "b": 1})


@pytest.mark.parametrize("nested", [False, True])
def test_a_due_node_that_a_deploy_has_removed_blocks_the_run(start, make_stepper, nested):
    def version(name):
        inner = graph(f"a {name}", **{name: asks("Go on?")})
        return graph("sub", sub=inner) if nested else inner

    run, _ = start(version("old"))
    run.supply("yes")
    make_stepper(version("new")).run()
    assert (run.refresh().status, 'the node "old"' in run.reason) == ("blocked", True)
    run.resume()
    make_stepper(version("old")).run()

    assert run.result(0) == {"log": ["a after 0", "yes"]}


class Colour(Enum):
    RED = 1


class Pair(NamedTuple):
    left: int
    right: Colour


class Order(BaseModel):
    total: Decimal
    note: str = ""


class Anything(TypedDict):
    value: Any
    log: list


def test_a_state_keeps_its_types_between_turns(start):
    value = [
        *({1: (2, {3}), "$": frozenset("a")}, Counter("aa"), OrderedDict(a=1), deque([1], 2), b"\xff", float("inf")),
        *(Pair(1, Colour.RED), Order(total=Decimal("1.10")), Caller("ada"), AIMessage("Hi", id="1"), KeyError("k")),
        *(datetime(2026, 3, 1, tzinfo=ZoneInfo("Europe/Berlin")), date(2026, 3, 1), timedelta(1), UUID(int=1), Path()),
    ]
    nodes = {"put": lambda state: {"value": value}, "get": lambda state: {"log": [repr(state["value"])], "value": 0}}

    assert start(graph("put get", state=Anything, **nodes))[0].output["log"] == [repr(value)]


def test_a_class_that_a_deploy_has_removed_blocks_the_run(start, monkeypatch):
    run, stepper = start(graph("put ask", put=lambda state: {"log": [Caller("ada")]}, ask=asks("Go on?")))
    monkeypatch.delitem(globals(), "Caller")

    assert (finish(stepper, run).status, ":Caller" in run.reason) == ("blocked", True)


def two_asking_calls():
    def ask(label: str) -> str:
        """Ask a person."""
        return interrupt(label)

    calls = [{"name": "ask", "args": {"label": each}, "id": each} for each in "ab"]
    respond = lambda state: {"messages": AIMessage("", tool_calls=calls)}  # noqa: E731
    return graph("respond tools", state=MessagesState, respond=respond, tools=ToolNode([ask]))


def invoking(inner):
    async def outer(state):
        return await inner.ainvoke(state)

    return graph("outer", outer=outer)


async def napping(state):
    await sleep(1)


async def asking_in_a_step(state):
    await step("ask", interrupt, "Go on?")


class Deltas(TypedDict):
    log: Annotated[list, DeltaChannel(lambda old, writes: sum(writes, old))]


REFUSED = {
    "Pass clients and secrets in the graph's context": lambda: graph("a", a=lambda state: {"log": [object()]}),
    "defined at the top of a module": lambda: graph("a", a=lambda state: {"log": [Enum("Local", "A").A]}),
    "Give each call a task of its own": two_asking_calls,
    "Compile it without that": lambda: graph("sub", sub=builder("x").compile(checkpointer=True)),
    "Add that graph as a node, or call interrupt()": lambda: invoking(builder("x").compile(interrupt_before=["x"])),
    "Do that in the node itself": lambda: invoking(graph("x", x=napping)),
    "Call it outside the step": lambda: graph("a", a=asking_in_a_step),
    "cannot go on with the DeltaChannel": lambda: invoking(graph("x ask", state=Deltas, ask=asks("Go on?"))),
}


@pytest.mark.parametrize("fix", REFUSED)
def test_what_would_go_wrong_is_refused_with_the_fix(start, fix):
    run, stepper = start(REFUSED[fix]())

    assert fix in finish(stepper, run).error.message


@pytest.mark.parametrize(("name", "fix"), [("ask", "Ask before the node"), ("aks", "It has: ask.")])
def test_an_unsafe_node_must_exist_and_may_not_interrupt(start, name, fix):
    run, _ = start(graph("ask", ask=asks("Go on?")), config={"unsafe_to_repeat": [name]})

    assert fix in run.error.message


def test_the_crash_test_passes_a_graph_and_finds_state_in_memory():
    seen = []
    forgetful = graph("a b", a=lambda state: seen.append(1), b=lambda state: {"log": seen})

    assert crash_test(graph("sub", sub=graph("ask", ask=asks("Go on?"))), input=EMPTY, results={"sub": "yes"}) > 0
    with pytest.raises(AssertionError, match="kept in memory between turns"):
        crash_test(forgetful, input=EMPTY)


def test_a_late_turn_of_an_agent_in_a_subgraph_stores_no_more_than_an_early_one(client, make_stepper, url, probe):
    def stored_after(requests):
        while len(probe.requests) < requests:
            stepper.step()
        with stepper.database.connect() as connection:
            return connection.scalar(sa.select(sa.func.sum(sa.func.length(records.c.body))))

    client.start("graph", script(*[[call(f"{number:03}" * 300)] for number in range(20)]))
    stepper = make_stepper(graph("agent", state=MessagesState, agent=create_agent(chat_model(url), [work])))
    sizes = [*map(stored_after, (2, 6, 15, 19))]

    assert sizes[3] - sizes[2] < 1.1 * (sizes[1] - sizes[0])


WITHOUT_LANGCHAIN = """
import sys
sys.modules["langchain"] = sys.modules["langchain_openai"] = sys.modules["pydantic_ai"] = None
from langgraph.graph import MessagesState, StateGraph
from turnkeeper import Client, Settings
from turnkeeper_workers.testing.stepper import Stepper

graph = StateGraph(MessagesState).add_node("a", lambda state: {"messages": [("ai", "Hi")]}).set_entry_point("a")
settings = Settings(home=sys.argv[1])
run = Client(settings).start("graph", "Hello")
Stepper([graph.compile(name="graph")], settings).run()
print(run.result(0)["messages"][-1]["content"])
"""


def test_a_graph_needs_no_other_framework(settings):
    done = subprocess.run([sys.executable, "-c", WITHOUT_LANGCHAIN, settings.home], capture_output=True, text=True)

    assert done.stdout == "Hi\n", done.stderr
