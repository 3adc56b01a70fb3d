"""What is stored by the time that a turn ends."""

from contextlib import contextmanager

import pytest
from pydantic_ai import Agent, ModelResponse, TextPart
from pydantic_ai.capabilities import Hooks
from pydantic_ai.models.function import FunctionModel

from support.faults import around
from support.scripted import call, script
from support.stepping import agent_calling
from support.waiting import event_types
from turnkeeper_workers.engine.turn import Turn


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
        if turn.run.epoch == 1:
            getattr(run, control)()
        yield

    monkeypatch.setattr(Turn, "commit", around(Turn.commit, controlled))
    run, stepper = client.start("scripted", script([call("a")])), make_stepper(remember=True)
    stepper.run()
    run.resume() if control == "pause" else run.retry()
    stepper.run()

    assert (run.result(0), probe.starts, event_types(run).count("tool.finished")) == ("done", {"a": 1}, 1)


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
