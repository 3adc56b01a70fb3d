"""Text while it is being written."""

import asyncio
import threading
from types import SimpleNamespace

import pytest
from pydantic_ai import Agent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import FunctionModel

from support.scripted import agent, call, script
from support.stepping import in_background, take_over
from support.waiting import event_types, until
from turnkeeper.chat.conversation import Conversation, writer_for
from turnkeeper.store.thread import exchanges
from turnkeeper.store.turn import turns
from turnkeeper_workers.steps import streaming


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


def test_the_first_text_waits_for_no_beat(client, stepper, probe, monkeypatch):
    monkeypatch.setattr(streaming, "_SHORTEST_SECONDS", 3600)
    run = client.start("scripted", script(), stream=True)
    with in_background(stepper.run):
        until(lambda: deltas(run))
        probe.open("stream")

    assert [each["text"] for each in deltas(run)] == ["do", "ne"]


@pytest.mark.parametrize(
    ("streams", "write_seconds", "beats"), [(1, 0, 20), (20, 0.01, 20), (40, 0, 10), (1000, 0, 4), (1, 0.125, 2)]
)
def test_streams_are_stored_together_and_less_often_under_load(streams, write_seconds, beats):
    timers, sent, clock = [], [], 0
    pacer = streaming.Pacer(SimpleNamespace(call_later=lambda *timer: timers.append(timer)))
    for _ in range(streams):
        pacer.start(SimpleNamespace(send=lambda: sent.append(clock) or clock < 0.999, write_seconds=write_seconds))
    while timers:
        [(seconds, beat, *arguments)], timers[:] = timers, []
        clock += seconds
        beat(*arguments)

    assert [sent.count(moment) for moment in set(sent)] == [streams] * (1 + beats)


@pytest.mark.parametrize("settings", ["fleet"], indirect=True)
def test_a_follower_who_comes_in_mid_turn_makes_no_delta_take_the_lock(client, make_stepper, monkeypatch):
    async def stream(messages, info):
        await asyncio.to_thread(next, following)
        yield "do"
        await asyncio.to_thread(until, lambda: deltas(run))
        locks_by_then.append(len(locks))

    locks, locks_by_then, owning = [], [], turns.owning
    monkeypatch.setattr(turns, "owning", lambda *given: locks.append(given) or owning(*given))
    run = client.start("agent", "Go", stream=True)
    following = run.events(follow=True)
    make_stepper(Agent(FunctionModel(stream_function=stream), name="agent")).run()

    assert (run.result(0), locks_by_then) == ("do", [0])


def test_a_chat_does_not_look_at_the_run_again_for_a_delta(client, make_stepper, monkeypatch):
    async def stream(messages, info):
        for word in words:
            yield word
            await asyncio.to_thread(shown.acquire, timeout=60)

    words, shown, looks, row = ["one ", "two ", "three"], threading.Semaphore(0), [], exchanges.row
    monkeypatch.setattr(exchanges, "row", lambda *given: looks.append(given) or row(*given))
    monkeypatch.setattr("turnkeeper.waiting.LOOK_AGAIN_SECONDS", 3600)
    stepper = make_stepper(Agent(FunctionModel(stream_function=stream), name="agent"))
    client.start("agent", "Go", thread="t", stream=True)
    chunks = iter(Conversation(client, "agent", writer_for("vercel-ai-7"), {"thread": "t"}, False, None).resume())
    next(chunks)
    looks_by_word = []
    with in_background(stepper.run):
        for word in words:
            next(chunk for chunk in chunks if f'"delta":"{word}"' in chunk)
            looks_by_word.append(len(looks))
            shown.release()

    assert looks_by_word == [looks_by_word[0]] * 3
    assert '"type":"finish"' in (rest := "".join(chunks)) and "text-delta" not in rest
