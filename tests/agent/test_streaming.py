"""Text while it is being written."""

import asyncio

from pydantic_ai import Agent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import FunctionModel

from support.scripted import agent, call, script
from support.stepping import in_background, take_over
from support.waiting import event_types, until


def deltas(run):
    return [event.data for event in run.events() if event.type == "text.delta"]


def test_text_and_tool_events_arrive_live_and_a_reader_can_reconnect(client, stepper, probe):
    run, seen = client.start("scripted", script([call("a")]), stream=True), []
    with in_background(stepper.run):
        for event in run.events(follow=True):
            seen.append(event)
            if event.type == "text.delta":
                break
        assert (seen[-1].data["text"], run.refresh().status) == ("do", "running")
        probe.open("stream")
        seen += run.events(after=seen[-1].seq, follow=True)

    assert seen == list(run.events()) and "tool.finished" in event_types(run)
    assert "".join(each["text"] for each in deltas(run)) == run.result(0) == "done"
    assert "text.void" not in event_types(run)


def test_the_text_of_an_attempt_that_died_is_marked_as_void(client, stepper, probe):
    run = client.start("scripted", script(), stream=True)
    with in_background(stepper.run):
        until(lambda: deltas(run))
        take_over(stepper, run)
        until(lambda: len(deltas(run)) == 2)
        probe.open("stream")

    void = {event.data["attempt"] for event in run.events() if event.type == "text.void"}
    assert void == {deltas(run)[0]["attempt"]}
    assert "".join(each["text"] for each in deltas(run) if each["attempt"] not in void) == "done"


def test_a_cancel_in_mid_stream_keeps_the_text_and_a_retry_voids_it(client, stepper, probe):
    run = client.start("scripted", script(), stream=True)
    with in_background(stepper.run):
        until(lambda: deltas(run))
        run.cancel()
    assert (run.messages()[-1].text, run.messages()[-1].state) == ("do", "interrupted")
    assert event_types(run)[-2:] == ["text.interrupted", "run.cancelled"]

    probe.open("stream")
    run.retry()
    stepper.run()

    assert [message.state for message in run.messages()] == ["complete"] * 2 and "text.void" in event_types(run)


def test_the_deltas_add_up_to_an_answer_that_holds_what_looks_like_a_secret(client, make_stepper):
    async def stream(messages, info):
        yield "The key is sk-0123456"
        await asyncio.to_thread(until, lambda: deltas(run))
        yield "789abcdefghij, I think"

    stepper = make_stepper(Agent(FunctionModel(stream_function=stream), name="agent"))
    run = client.start("agent", "Go", stream=True)
    stepper.run()

    assert (
        "".join(each["text"] for each in deltas(run)) == run.result(0) == "The key is sk-0123456789abcdefghij, I think"
    )
    [preview] = [event.data["text"] for event in run.events() if event.type == "model.responded"]
    assert preview == "The key is [redacted], I think"


def test_a_capability_that_watches_events_gets_them_in_a_streamed_run(client, make_stepper, probe):
    seen = []

    class Watching(AbstractCapability):
        async def wrap_run_event_stream(self, ctx, *, stream):
            async for event in stream:
                seen.append(event.event_kind)
                yield event

    watched = Agent(agent.model, name="watched", toolsets=agent.toolsets, capabilities=[Watching()])
    run = client.start("watched", script([call("a")], [call("b")]), stream=True)
    probe.open("stream")
    make_stepper(watched).run()

    assert (run.refresh().status, probe.requests) == ("completed", {"1": 1, "2": 1, "3": 1})
    assert (seen.count("function_tool_result"), probe.starts) == (2, {"a": 1, "b": 1})
