"""What tools get from Turnkeeper: deps, keys, state, and sessions that stay open."""

import asyncio
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import date

import pytest
from pydantic_ai import Agent, RunContext, Tool, WrapperToolset
from pydantic_ai.capabilities import AbstractCapability

from support.scripted import call, script
from support.stepping import agent_calling, in_background, take_over
from support.waiting import until
from turnkeeper import InvalidInput, TurnkeeperError
from turnkeeper_workers import UNSAFE_TO_REPEAT, AgentConfig, create_app, current_call


@pytest.fixture
def settings(embedded_settings):
    return embedded_settings


@dataclass
class Order:
    id: int
    due: date = date(2030, 1, 1)
    seal: bytes = b"\xffabc"


class Connection:
    def __init__(self, order):
        self.order = order


def show_deps(ctx: RunContext) -> str:
    return repr(getattr(ctx.deps, "order", ctx.deps))


def test_deps_arrive_as_the_agents_type(client, make_stepper):
    good, bad = client.start("agent", "Go", deps=Order(7)), client.start("agent", "Go", deps={"id": "secret"})
    make_stepper(agent_calling(show_deps, deps_type=Order)).run()

    assert good.result(0) == repr(Order(7))
    assert "deps are not a valid Order: id:" in bad.refresh().error.message
    assert "secret" not in bad.error.message


def test_deps_that_json_cannot_make_ask_for_a_factory(client, make_stepper):
    run = client.start("agent", "Go")
    make_stepper(agent_calling(show_deps, deps_type=Connection)).run()

    assert "AgentConfig(agent, deps=make_deps)" in run.refresh().error.message


@pytest.mark.parametrize("shape", ["sync", "async", "context", "async context"])
def test_a_factory_turns_typed_deps_into_real_ones(client, make_stepper, shape):
    closed = []

    def plain(order: Order):
        return Connection(order)

    async def awaited(order: Order):
        return Connection(order)

    @contextmanager
    def entered(order: Order):
        yield Connection(order)
        closed.append(True)

    @asynccontextmanager
    async def entered_async(order: "Order"):
        yield Connection(order)
        closed.append(True)

    factory = {"sync": plain, "async": awaited, "context": entered, "async context": entered_async}[shape]
    run = client.start("agent", "Go", deps={"id": 7, "due": "2031-02-03"})
    make_stepper(AgentConfig(agent_calling(show_deps, deps_type=Connection), deps=factory)).run()

    assert run.result(0) == repr(Order(7, date(2031, 2, 3)))
    assert len(closed) == (2 if "context" in shape else 0)


def test_a_start_can_name_a_model_and_its_settings(client, make_stepper):
    def temperature(ctx: RunContext) -> str:
        return f"{ctx.model.model_name} at {ctx.model_settings['temperature']}"

    run = client.start("agent", "Go", model="test", model_settings={"temperature": 0.25})
    make_stepper(agent_calling(temperature)).run()

    assert "test at 0.25" in run.result(0)


def test_the_calls_of_a_turn_run_in_parallel(client, stepper, probe):
    calls = [call(f"{tool}{n}", tool, gate="go") for tool in ("work", "work_in_thread") for n in range(50)]
    run = client.start("scripted", script(calls))
    with in_background(stepper.run):
        until(lambda: len(probe.starts) == 100)
        probe.open("go")

    assert run.result(0) == "done"
    assert {note["run_id"] for note in probe.notes("start")} == {run.id}


def test_state_changes_once_however_often_a_call_is_attempted(client, stepper, probe):
    run = client.start("scripted", script([call("a", "count")], [call("b", "count", gate="go")], [call("c", "count")]))
    with in_background(stepper.run):
        probe.wait_until(started={"b"})
        take_over(stepper, run)
        until(lambda: probe.starts["b"] == 2)
        probe.open("go")

    assert [message.parts[0].content for message in run.messages()[2::2]] == [1, 2, 3]


def test_a_long_state_is_kept_and_keys_can_be_removed(client, make_stepper):
    def remember():
        state = current_call().state
        state.setdefault("notes", []).append("x" * 500)
        if state.pop("flag", None) is None:
            state["flag"] = True
        return [len(state["notes"]), "flag" in state]

    run = client.start("agent", "Go")
    make_stepper(agent_calling(remember, times=4)).run()

    assert run.result(0) == "[4,false]"


def test_each_repeat_of_an_unsafe_call_needs_its_own_permission(client, stepper, probe):
    run = client.start("scripted", script([call("a", "charge", gate="go"), call("b", "charge", gate="go")]))

    def crash_inside(**starts):
        with in_background(stepper.step):
            until(lambda: probe.starts == starts)
            take_over(stepper, run)
        stepper.run()
        assert run.refresh().status == "blocked"
        return [request.id for request in run.waiting_for]

    first, second = crash_inside(a=1, b=1)
    with pytest.raises(InvalidInput, match=f"name one with --request: {first} .*{second}"):
        run.approve()
    assert run.supply("paid", request=second).status == "blocked"
    run.approve()

    [third] = crash_inside(a=2, b=1)
    with pytest.raises(InvalidInput, match="no open request"):
        run.approve(request=first)
    run.supply(None, request=third)
    stepper.run()

    assert [part.content for part in run.messages()[2].parts] == [None, "paid"]
    assert (run.result(0), probe.starts) == ("done", {"a": 2, "b": 1})


def test_current_call_outside_a_tool_says_so():
    with pytest.raises(TurnkeeperError, match="only inside a tool"):
        current_call()


@pytest.mark.parametrize(
    ("agents", "message"),
    [
        ([Agent("test")], "has none"),
        ([Agent("test", name="a"), Agent("test", name="a")], 'Two agents are named "a"'),
        (["auditor"], "Expected an Agent, a compiled graph"),
    ],
)
def test_agents_that_cannot_be_found_by_name_are_refused(agents, message):
    with pytest.raises(InvalidInput, match=message):
        create_app(agents)


def test_an_unsafe_tool_that_passes_its_own_time_out_is_not_offered_to_the_model_again(client, make_stepper):
    async def pay():
        await asyncio.Future()

    run = client.start("agent", "Go")
    make_stepper(agent_calling(Tool(pay, timeout=0.05, metadata=UNSAFE_TO_REPEAT), times=2)).run()

    assert (run.refresh().status, run.turns) == ("blocked", 1)


def test_calls_that_a_wrapper_makes_side_by_side_have_keys_of_their_own(client, make_stepper):
    class Twice(WrapperToolset):
        async def call_tool(self, *arguments):
            return len(set(await asyncio.gather(*(self.wrapped.call_tool(*arguments) for _ in range(2)))))

    class Doubling(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return Twice(toolset)

    run = client.start("agent", "Go")
    make_stepper(agent_calling(lambda: current_call().idempotency_key, capabilities=[Doubling()])).run()

    assert run.result(0) == "2"
