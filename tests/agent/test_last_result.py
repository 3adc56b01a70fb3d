"""The commit stores a turn's last result, but only where it follows at once."""

import asyncio
from contextlib import contextmanager

import pytest
from pydantic_ai import Agent, ModelResponse, RunContext, TextOutput, TextPart
from pydantic_ai.capabilities import Hooks
from pydantic_ai.models.function import FunctionModel

from support.faults import around
from support.scripted import call, script
from support.stepping import agent_calling, around_saves, in_background
from support.waiting import event_types, until
from turnkeeper_workers.engine.turn import Turn
from turnkeeper_workers.steps import bridge


@pytest.fixture
def saved(monkeypatch):
    """The tools whose results were written ahead of the commit."""
    tools = []

    def note(_, changes):
        yield
        tools.extend(data["tool"] for kind, data in changes.events if kind == "tool.finished")

    around_saves(monkeypatch, note)
    return tools


@pytest.mark.parametrize(
    ("calls", "ahead"),
    [
        ([call("a")], []),
        ([call("a", "step_by_step"), call("b")], ["step_by_step"]),
        ([call("a", "charge")], ["charge"]),
    ],
)
def test_only_the_last_result_waits_and_never_an_unsafe_one(client, make_stepper, saved, calls, ahead):
    run = client.start("scripted", script(calls))
    make_stepper(remember=True).step()

    assert saved == ahead
    assert event_types(run)[-len(calls) - 1 :] == [*["tool.finished"] * len(calls), "turn.finished"]


def test_a_result_is_stored_before_a_hook_sees_it(client, make_stepper):
    def look(ctx, *, call, tool_def, args, result):
        return event_types(run)[-1]

    async def tool() -> None: ...

    run = client.start("agent", "Go")
    make_stepper(agent_calling(tool, capabilities=[Hooks(after_tool_execute=look)]), remember=True).run()

    assert run.result(0) == "tool.finished"


@pytest.mark.parametrize("control", ["pause", "cancel"])
def test_a_control_that_comes_before_the_commit_loses_no_result(client, make_stepper, probe, monkeypatch, control):
    @contextmanager
    def controlled(turn, *_, **__):
        if turn.held:
            getattr(run, control)()
        yield

    monkeypatch.setattr(Turn, "commit", around(Turn.commit, controlled))
    run, stepper = client.start("scripted", script([call("a")])), make_stepper(remember=True)
    stepper.run()
    run.resume() if control == "pause" else run.retry()
    stepper.run()

    assert (run.result(0), probe.starts, event_types(run).count("tool.finished")) == ("done", {"a": 1}, 1)


def test_a_blocked_loop_does_not_keep_a_result_from_being_stored(client, make_stepper, probe, monkeypatch):
    async def tool(ctx: RunContext[None]) -> str:
        asyncio.get_running_loop().call_soon(probe.pass_gate, "go")
        return "ok"

    monkeypatch.setattr(bridge, "_LOOK_SECONDS", 0.05)
    run, stepper = client.start("agent", "Go"), make_stepper(agent_calling(tool), remember=True)
    with in_background(stepper.run):
        until(lambda: "tool.finished" in event_types(run))
        assert "turn.finished" not in event_types(run)
        probe.open("go")

    assert (run.result(0), event_types(run).count("tool.finished")) == ("ok", 1)


def test_a_result_is_stored_before_the_run_waits_for_work_in_flight(client, make_stepper, monkeypatch):
    async def upload():
        await asyncio.to_thread(until, lambda: "tool.finished" in event_types(run), "the result", timeout=10)

    async def publish(ctx: RunContext[None], text: str) -> str:
        ctx.in_flight.start(upload, kind="upload", name="upload", id="1")
        return text

    monkeypatch.setattr(bridge, "_LOOK_SECONDS", 60)
    model = FunctionModel(lambda messages, info: ModelResponse([TextPart("Done")]), model_name="scripted")
    run = client.start("agent", "Go")
    make_stepper(Agent(model, name="agent", output_type=TextOutput(publish)), remember=True).run()

    assert run.result(0) == "Done"


@pytest.mark.parametrize("draining", [False, True])
def test_an_answer_that_a_message_has_overtaken_is_an_interrupted_turn(client, make_stepper, draining):
    def respond(messages, info):
        run.send("One more thing")
        if draining:
            stepper.flags.drain(60)
        return ModelResponse([TextPart("Done")])

    run = client.start("agent", "Go")
    stepper = make_stepper(Agent(FunctionModel(respond, model_name="scripted"), name="agent"), remember=True)

    assert (stepper.step(), run.refresh().status) == ("interrupted", "queued")
    assert ("run.suspended" in event_types(run)) == draining
