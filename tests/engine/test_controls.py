"""Cancel, pause, resume and retry, from every status."""

import pytest
from pydantic_ai import Agent

from support.scripted import call, model, script
from support.stepping import in_background, make_due, take_over
from support.waiting import event_types, until
from turnkeeper import RunCancelled, RunFailed, WrongStatus


def test_a_queued_run_is_cancelled_at_once_and_its_ticket_is_void(client, stepper, probe):
    run = client.start("scripted", script())
    stepper.dispatch()

    assert (run.cancel(), run.cancel(), run.status) == ([run.id], [], "cancelled")
    assert (stepper.step(), probe.requests) == ("skipped", {})
    with pytest.raises(RunCancelled):
        run.result()


@pytest.mark.parametrize("turn", [[model(gate="never")], [call("a", gate="never")]])
def test_cancel_interrupts_the_call_in_flight(client, stepper, probe, turn):
    run = client.start("scripted", script(turn))
    with in_background(stepper.step):
        until(lambda: probe.starts if "tool" in turn[0] else probe.requests)
        assert (run.cancel(), run.status) == ([run.id], "running")

    assert (run.refresh().status, probe.count("finish")) == ("cancelled", {})
    assert run.messages()[0].parts[0].content == script(turn)


def test_cancel_outwaits_a_sync_tool_and_keeps_its_result_for_a_retry(client, stepper, probe):
    run = client.start("scripted", script([call("a", "work_in_thread", gate="go")]))
    with in_background(stepper.step):
        probe.wait_until(started={"a"})
        run.cancel()
        until(lambda: any(lease.stopped for lease in stepper.engine.leases._held.values()))
        assert run.refresh().status == "running"
        probe.open("go")
    assert run.refresh().status == "cancelled"

    run.retry()
    stepper.run()

    assert (run.result(0), probe.starts) == ("done", {"a": 1})


def test_a_cancel_that_was_accepted_wins_over_completion(client, stepper, probe):
    stepper.engine.leases.close()
    run = client.start("scripted", script([model(gate="go")]))
    with in_background(stepper.step):
        until(lambda: probe.requests)
        run.cancel()
        probe.open("go")

    assert run.refresh().status == "cancelled"
    run.retry()
    stepper.run()
    assert (run.result(0), probe.requests) == ("done", {"1": 1})


def test_a_cancel_outlives_the_worker_that_was_asked(client, stepper, probe):
    stepper.engine.leases.close()
    run = client.start("scripted", script([model(gate="go")]))
    with in_background(stepper.step):
        until(lambda: probe.requests)
        run.cancel()
        take_over(stepper, run)
        probe.open("go")

    assert run.refresh().status == "cancelled"


def test_pause_lets_the_turn_finish_and_starts_no_other(client, stepper, probe):
    run = client.start("scripted", script([call("a", gate="go")], [call("b")]))
    with in_background(stepper.run):
        probe.wait_until(started={"a"})
        run.pause()
        probe.open("go")
    assert (run.refresh().status, probe.count("finish")) == ("paused", {"a": 1})

    run.resume()
    stepper.run()

    assert run.result(0) == "done"
    assert {"run.paused", "run.resumed"} <= set(event_types(run))


def test_resuming_a_run_that_was_paused_in_a_wait_goes_back_to_that_wait(client, stepper):
    run = client.start("scripted", script([model(status=429, headers={"retry-after": "500"})]))
    stepper.run()

    assert (run.pause().status, run.resume().status, stepper.step()) == ("paused", "waiting", None)
    make_due(stepper)
    stepper.run()
    assert run.result(0) == "done"


def test_retry_goes_on_from_the_failed_turn(client, stepper, probe):
    turn = [call("slow", "work_in_thread", seconds=0.2), call("b", "fail", unless="mended", after="slow")]
    run = client.start("scripted", script([call("a")], turn))
    stepper.run()
    with pytest.raises(RunFailed, match="OSError: the disk is on fire"):
        run.result()
    assert probe.count("finish") == {"a": 1, "slow": 1}, "nothing is left in flight"
    assert "in fail" in run.error.traceback

    probe.open("mended")
    run.retry()
    stepper.run()

    assert (run.result(0), run.error, run.usage.tool_calls) == ("done", None, 3)
    assert probe.starts + probe.requests == {"a": 1, "slow": 1, "b": 2, "1": 1, "2": 1, "3": 1}


@pytest.mark.parametrize("control", ["pause", "resume", "retry"])
def test_a_completed_run_refuses_controls(client, stepper, control):
    run = client.start("scripted", script())
    stepper.run()

    with pytest.raises(WrongStatus, match="is completed"):
        getattr(run, control)()
    assert (run.cancel(), run.status) == ([], "completed")


def test_a_cancel_that_beats_completion_keeps_the_last_calls_for_a_retry(client, make_stepper, probe):
    def finish() -> str:
        probe.note("start", "finish")
        run.cancel()
        return "finished"

    stepper, run = make_stepper(Agent("test", name="agent", output_type=finish)), client.start("agent", "Go")
    stepper.engine.leases.close()
    stepper.run()
    assert run.refresh().status == "cancelled"

    run.retry()
    stepper.run()

    assert (run.result(0), probe.starts) == ("finished", {"finish": 1})


def test_retry_and_cancel_work_in_bulk_by_filter(client, stepper, probe):
    def failing(**options):
        return client.start("scripted", script([call("a", "fail", unless="mended")]), **options)

    ours, theirs = [failing(labels={"batch": "7"}) for _ in range(3)], failing(labels={"batch": "8"})
    refused = client.start("scripted", script([model(status=401)], name="r"), labels={"batch": "7"})
    stepper.run()
    probe.open("mended")

    assert set(client.retry_all(labels={"batch": "7"}, error="OSError", since="1h")) == {run.id for run in ours}
    stepper.run()
    assert [run.refresh().status for run in (*ours, theirs, refused)] == ["completed"] * 3 + ["failed"] * 2

    queued = [client.start("scripted", script(), tenant=tenant) for tenant in ("acme", "other")]
    assert client.cancel_all(tenant="acme") == [queued[0].id]
    assert client.retry_all(status="cancelled") == [queued[0].id]


@pytest.mark.parametrize("control", ["cancel", "retry"])
def test_a_bulk_control_passes_over_a_run_that_is_erased_meanwhile(client, monkeypatch, control):
    runs, find = [client.start("scripted", "Go") for _ in range(2)], client._ids
    if control == "retry":
        client.cancel_all()

    def find_and_erase_the_first(conditions):
        found = find(conditions)
        client.cancel(found[0])
        client.erase(found[0])
        return found

    monkeypatch.setattr(client, "_ids", find_and_erase_the_first)
    changed = client.retry_all(status="cancelled") if control == "retry" else client.cancel_all()

    assert changed == [run.id for run in client.list()] and len(changed) == len(runs) - 1
