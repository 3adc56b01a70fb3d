"""Turns that kill their workers, and calls that must not run twice."""

import pytest

from support.scripted import call, script
from support.waiting import event_types, until, until_status
from turnkeeper import RunBlocked, RunFailed
from turnkeeper.store.run.transitions import locked


@pytest.mark.parametrize("app", [None, "support.created_app"])
def test_a_turn_that_kills_every_worker_fails_and_its_neighbour_is_not_blamed(fleet, probe, app):
    poison = fleet.client.start("scripted", script([call("poison", "kill_the_process", gate="fire")]))
    neighbour = fleet.client.start("scripted", script([call("neighbour", gate="go")], [call("next")]))
    for deaths in (1, 2):
        worker = fleet.start_worker(app=app)
        until(lambda deaths=deaths: probe.starts == {"poison": deaths, "neighbour": deaths})
        probe.open("fire")
        assert worker.exit_code() == -9
        (probe.folder / "gate-fire").unlink()
    probe.open("fire")
    probe.open("go")

    survivor = fleet.start_worker(app=app)

    with pytest.raises(RunFailed, match=r"TurnCrashed: .*Killed"):
        poison.result(timeout=90)
    assert neighbour.result(timeout=60) == "done"
    assert survivor.alive
    assert probe.starts == {"poison": 4, "neighbour": 3, "next": 1}
    assert [note["label"] for note in probe.notes("start") if note["pid"] == survivor.pid] == ["next"]


def test_a_prefork_child_that_dies_is_replaced_and_its_turn_taken_over(either, probe):
    worker = either.start_worker("--pool", "prefork")
    run = either.client.start("scripted", script([call("a"), call("flaky", "kill_the_process", times=1, gate="go")]))
    until(lambda: "tool.finished" in event_types(run))
    probe.open("go")

    assert run.result(timeout=60) == "done"
    assert probe.starts == {"a": 1, "flaky": 2}
    assert worker.alive


@pytest.mark.parametrize(
    ("decision", "starts", "result"), [(["supply", '"paid"'], 1, "paid"), (["approve"], 2, "card ok")]
)
def test_a_crash_inside_an_unsafe_tool_blocks_until_an_operator_decides(fleet, probe, decision, starts, result):
    worker = fleet.start_worker()
    run = fleet.client.start("scripted", script([call("card", "charge", gate="go"), call("mail", gate="go")]))
    probe.wait_until(started={"card", "mail"})
    worker.kill()
    probe.open("go")
    fleet.start_worker()

    with pytest.raises(RunBlocked, match='"charge" is unsafe to repeat'):
        run.result(timeout=60)
    assert probe.starts == {"card": 1, "mail": 2}
    assert [(request.kind, request.tool) for request in run.waiting_for] == [("unsafe_call", "charge")]
    assert fleet.command("wait", run.id).returncode == 3
    assert fleet.command("resume", run.id).returncode == 2

    assert fleet.command(decision[0], run.id, *decision[1:]).returncode == 0
    assert until_status(run, "completed").messages()[2].parts[0].content == result
    assert probe.starts == {"card": starts, "mail": 2}


def test_a_turn_that_takes_down_its_worker_even_from_a_subprocess_blocks(fleet):
    run = fleet.client.start("scripted", script())
    with fleet.client._database.transaction() as connection, locked(connection, run.id) as row:
        row.set(deaths=6)
    fleet.start_worker()

    with pytest.raises(RunBlocked, match="Workers died 6 times"):
        run.result(timeout=60)
    assert run.resume().result(timeout=60) == "done"
