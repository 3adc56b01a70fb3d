"""An 11-turn audit whose worker is replaced three times."""

import itertools
import random

import pytest

from support.fleet import LEASE
from support.scripted import call, script
from support.waiting import event_types, until

CALLS_A_TURN = [1, 3, 1, 3, 1, 2, 1, 1, 2, 1]
STOP_AT = [4, 8, 11]
TURN_OF = {4: 2, 8: 4, 11: 6}


def audit():
    """Calls last 300 to 1,500 ms. Those of a turn that is stopped also wait for the signal, so none can outrun it."""
    numbers, seeded = itertools.count(1), random.Random(11)
    turns = []
    for turn, size in enumerate(CALLS_A_TURN, 1):
        gate = f"turn-{turn}" if turn in TURN_OF.values() else None
        tools = itertools.cycle(["work", "work_in_thread"])
        turns.append(
            [call(str(next(numbers)), next(tools), seconds=seeded.uniform(0.3, 1.5), gate=gate) for _ in range(size)]
        )
    return script(*turns)


def wait_for_call(probe, number):
    until(lambda: len(probe.starts) >= number, f"call {number}")


def test_sigterm_suspends_and_nothing_repeats(celery_setup, fleet, probe):
    worker, run = celery_setup.worker, fleet.client.start("scripted", audit())
    before = (0, 0, 0)
    for stops, number in enumerate(STOP_AT, 1):
        wait_for_call(probe, number)
        worker.terminate()
        probe.open(f"turn-{TURN_OF[number]}")

        assert worker.exit_code() == 0
        assert probe.count("finish") == probe.starts
        assert run.refresh().status == "queued"
        assert event_types(run).count("run.suspended") == stops
        now = (run.turns, len(run.messages()), run.usage.input_tokens)
        assert run.turns == TURN_OF[number]
        assert all(later > earlier for later, earlier in zip(now, before, strict=True))
        before, worker = now, fleet.start_worker()

    assert run.result(timeout=60) == "done"
    assert probe.starts == {str(number): 1 for number in range(1, 17)}
    assert probe.requests == {str(number): 1 for number in range(1, 12)}
    assert (run.turns, run.usage.requests, run.usage.tool_calls, run.usage.input_tokens) == (11, 11, 16, 1100)


def test_kill_9_repeats_only_the_calls_in_flight(celery_setup, fleet, probe):
    worker, run = celery_setup.worker, fleet.client.start("scripted", audit())
    in_flight = set()
    for number in STOP_AT:
        wait_for_call(probe, number)
        worker.kill()
        in_flight |= set(probe.starts) - set(probe.count("finish"))
        probe.open(f"turn-{TURN_OF[number]}")
        worker = fleet.start_worker()

    assert run.result(timeout=60) == "done"
    assert in_flight == {"2", "3", "4", "6", "7", "8", "10", "11"}
    assert probe.starts == {str(number): 1 + (str(number) in in_flight) for number in range(1, 17)}
    assert probe.requests == {str(number): 1 for number in range(1, 12)}
    assert (run.turns, run.usage.tool_calls, event_types(run).count("run.recovered")) == (11, 16, 3)
    assert len({(note["label"], note["key"]) for note in probe.notes("start")}) == 16
    assert len({note["key"] for note in probe.notes("start")}) == 16


@pytest.mark.cold
def test_another_worker_goes_on_within_the_lease_and_five_seconds(celery_setup, fleet, probe):
    run = fleet.client.start("scripted", script([call("dns"), call("tls"), call("headers", gate="go")]))
    until(lambda: event_types(run).count("tool.finished") == 2 and "headers" in probe.starts)
    fleet.start_worker()

    celery_setup.worker.kill()
    probe.note("killed", "")
    probe.open("go")

    assert run.result(timeout=60) == "done"
    assert probe.starts == {"dns": 1, "tls": 1, "headers": 2}
    assert probe.notes("start")[-1]["at"] - probe.notes("killed")[0]["at"] < LEASE + 5


@pytest.mark.parametrize(
    ("fault", "repeated"),
    [
        ("before:claim:2", None),
        ("after:claim:2", None),
        ("before:save:2", "request 2"),
        ("after:save:2", None),
        ("before:save:3", "call b"),
        ("after:save:3", None),
        ("before:commit:2", "call c"),
        ("after:commit:2", None),
        ("before:acknowledge:1", "whatever its successor had in flight"),
        ("before:commit:3", None),
        ("after:commit:3", None),
    ],
)
def test_a_crash_at_any_boundary_repeats_at_most_the_unstored_call(fleet, probe, fault, repeated):
    racing = "acknowledge" in fault
    second = [call("b", "step_by_step", gate="go" if racing else None), call("c", "step_by_step")]
    run = fleet.client.start("scripted", script([call("a")], second))
    assert fleet.start_worker(source="support.faulty", wait=False, FAULT=fault).exit_code() == -9
    probe.open("go")
    fleet.start_worker()

    assert run.result(timeout=60) == "done"
    done = probe.requests + probe.starts
    if racing:
        assert done["1"] == done["a"] == done["3"] == 1
    else:
        assert done == {label: 1 + (label == (repeated or " ")[-1]) for label in "123abc"}
    assert (run.turns, run.usage.input_tokens, len(run.messages())) == (3, 300, 6)
    assert [event.data["step"] for event in run.events() if event.type == "turn.finished"] == [0, 1, 2]
