"""Sleeps, delays, deadlines, messages and conversations."""

import asyncio
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from pydantic_ai import Agent

from support.faults import around
from support.scripted import call, model, script
from support.stepping import agent_calling, around_saves, in_background, make_due
from support.waiting import event_types, results, until
from turnkeeper import InvalidInput, RunFailed, WrongStatus
from turnkeeper.store.run.transitions import locked
from turnkeeper_workers import receive, sleep
from turnkeeper_workers.engine.turn import Turn


def heard(probe):
    """What the model had been sent at its last request, besides its script."""
    return probe.notes("request")[-1]["said"]


def test_a_sleep_holds_nothing_and_keeps_its_time_when_the_tool_restarts(client, stepper, probe):
    run = client.start("scripted", script([call("nap", "nap", seconds=3600), call("ear", "listen")]))
    stepper.run()
    sleep = run.refresh().waiting_for[0]
    assert timedelta(hours=1) <= sleep.until - run.created_at < timedelta(hours=1, minutes=1) and not stepper.tickets

    run.send("Wake up")
    stepper.run()
    assert (run.refresh().waiting_for, probe.starts) == ([sleep], {"nap": 2})
    make_due(stepper)
    stepper.run()

    assert (results(run), heard(probe)) == (["nap ok", "Wake up"], [])


@pytest.mark.parametrize("delay", ["1h", timedelta(hours=1), datetime.now(UTC) + timedelta(hours=1)], ids=type)
def test_a_delayed_start_waits_whatever_arrives(client, stepper, probe, delay):
    run = client.start("scripted", script(), delay=delay)

    assert (run.send("Early").status, run.pause().resume().status, stepper.step()) == ("waiting", "waiting", None)
    make_due(stepper)
    stepper.run()
    assert (run.result(0), heard(probe)) == ("done", ["Early"])


@pytest.mark.parametrize("busy", [call("a", "guarded"), call("a", gate="go")], ids=["waiting", "running"])
def test_a_deadline_fails_the_run_and_cancels_its_children(client, stepper, probe, busy):
    run = client.start("scripted", script([call("p", "delegate", prompts=[script([busy])])]), deadline="1h")
    with in_background(stepper.run):
        until(lambda: probe.starts["a"] or len(client.list(status="waiting")) == 2)
        with stepper.database.transaction() as connection, locked(connection, run.id) as row:
            row.set(deadline_at=row.now)
        stepper.dispatcher.scan_once()

    with pytest.raises(RunFailed, match="DeadlineExceeded"):
        run.result(0)
    assert (run.deadline_at, client.list(parent_id=run.id)[0].status) == (None, "cancelled")


def test_a_deadline_stops_the_runs_own_turn(client, stepper):
    run = client.start("scripted", script([call("a", gate="never")]), deadline=0.3)
    with in_background(stepper.step):
        until(lambda: stepper.dispatcher.scan_once() or run.refresh().status.ended)

    assert run.error.type == "DeadlineExceeded"


def test_a_message_steers_a_running_agent_once_at_its_next_turn(client, stepper, probe):
    run = client.start("scripted", script([call("a", gate="go")], [model(status=500), call("b")]))
    with in_background(stepper.run):
        probe.wait_until(started={"a"})
        run.send("Skip the blog")
        run.send("And the shop")
        probe.open("go")
    make_due(stepper)
    stepper.run()

    assert [note["said"] for note in probe.notes("request")] == [[]] + [["Skip the blog", "And the shop"]] * 3


@pytest.mark.parametrize("moment", ["during the last request", "as the completion is written"])
def test_a_message_against_completion_is_heard(client, stepper, probe, monkeypatch, moment):
    run, late = client.start("scripted", script()), ["One more thing"]

    def send_first(*_, **__):
        if late:
            run.send(late.pop())
        yield

    if "during" in moment:
        around_saves(monkeypatch, send_first)
    else:
        monkeypatch.setattr(Turn, "commit", around(Turn.commit, contextmanager(send_first)))
    stepper.run()

    assert (run.result(0), heard(probe), probe.requests) == ("done", ["One more thing"], {"1": 1, "2": 1})
    with pytest.raises(WrongStatus, match="follow-up"):
        run.send("Too late")


def test_a_tool_gets_a_message_that_came_just_before_it_asked_or_times_out(client, stepper, probe):
    run = client.start(
        "scripted", script([model(gate="go"), call("Colour?", "listen")], [call("Size?", "listen", timeout=60)])
    )
    with in_background(stepper.run):
        until(lambda: probe.requests)
        run.send("Red")
        probe.open("go")
    assert [(request.kind, request.prompt) for request in run.refresh().waiting_for] == [("message", "Size?")]

    make_due(stepper)
    run.send("Large")
    stepper.run()

    assert (results(run), heard(probe)) == (["Red", None], ["Large"]), "a late answer still reaches the model"


@pytest.mark.parametrize(("ending", "length"), [("silence", 2), ("end", 2), ("last words", 3)])
def test_a_chat_waits_after_each_answer_until_it_is_over(client, stepper, probe, ending, length):
    run = client.start("scripted", script(), chat=True, answer_timeout="1h")
    stepper.run()
    assert (run.refresh().status, run.waiting_for[0].prompt) == ("waiting", "done")
    run.send("More")
    stepper.run()
    assert (run.refresh().status, heard(probe)) == ("waiting", ["More"])

    make_due(stepper) if ending == "silence" else run.send("Bye" if ending == "last words" else None, end=True)
    stepper.run()

    assert (run.result(0), run.turns, sum(probe.requests.values())) == ("done", length, length)


def test_a_finished_conversation_is_continued_with_its_state(client, stepper, probe):
    first = client.start("scripted", script([call("a", "count")], [], [call("b", "count")]), tenant="acme")
    with pytest.raises(WrongStatus, match="Only an ended run"):
        first.follow_up("Too early")
    stepper.run()

    second = first.follow_up("Again", key="k")
    stepper.run()

    assert (results(second), heard(probe), second.refresh().tenant) == ([1, 2], ["Again"], "acme")
    assert second.messages()[:4] == first.messages() and (second.turns, second.usage.requests) == (2, 2)
    assert first.follow_up("Again", key="k").id == second.id and event_types(second).count("run.forked") == 1


def test_a_message_does_not_disturb_an_agent_with_structured_output(client, make_stepper):
    run = client.start("agent", "Go").send("Also this")
    make_stepper(Agent("test", name="agent", output_type=int)).run()

    assert run.result(0) == 0
    assert [part.content for each in run.messages() for part in each.parts if part.part_kind == "user-prompt"] == [
        "Go",
        "Also this",
    ]


def test_a_tool_can_race_two_waits_and_go_on_with_the_winner(client, make_stepper):
    async def race():
        nap, ear = asyncio.create_task(sleep(60)), asyncio.create_task(receive())
        await asyncio.wait([nap, ear], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.sleep(0.05)
        return "nap" if nap.done() else "ear"

    stepper, run = make_stepper(agent_calling(race)), client.start("agent", "Go")
    stepper.run()
    make_due(stepper)
    stepper.run()

    assert run.result(0) == "nap"


def test_a_message_answers_the_request_that_it_names(client, stepper):
    run = client.start("scripted", script([call("A?", "listen"), call("B?", "listen")]))
    stepper.run()
    a, b = sorted(run.refresh().waiting_for, key=lambda request: request.prompt)
    with pytest.raises(InvalidInput, match="name one"):
        run.send("Which?")

    run.send("For B", request=b.id)
    stepper.run()
    assert run.refresh().waiting_for == [a]
    run.send(end=True)
    stepper.run()

    assert results(run) == [None, "For B"]


def test_a_reply_to_a_request_that_is_not_open_does_not_become_a_steering_message(client, stepper):
    run = client.start("scripted", script([call("Size?", "listen", timeout=60)]))
    stepper.run()
    [request] = run.refresh().waiting_for
    with pytest.raises(WrongStatus, match="no open request"):
        run.send("Large", request="")
    make_due(stepper)

    with pytest.raises(WrongStatus, match="no open request"):
        run.send("Large", request=request.id)
    assert "message.received" not in event_types(run)


def test_a_fork_of_a_chat_replaces_the_message_after_that_answer(client, stepper, probe):
    chat = client.start("scripted", script(), chat=True)
    stepper.run()
    chat.send("Two")
    stepper.run()

    for turn, expected in ((1, ["Other"]), (2, ["Two", "Other"])):
        chat.fork(turn, "Other")
        stepper.run()
        assert heard(probe) == expected
