"""A worker that dies at each boundary of a turn."""

import pytest

from support.fleet import LEASE
from support.scripted import call, script
from support.waiting import event_types, until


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
        ("before:save:3", "request 2"),
        ("after:save:3", None),
        ("before:save:4", "call b"),
        ("after:save:4", None),
        ("before:save:5", "call c"),
        ("before:commit:2", None),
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
