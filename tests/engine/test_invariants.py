"""The design's invariants, on SQLite and on PostgreSQL."""

import json

import pytest
import sqlalchemy as sa

from support.scripted import call, script
from support.stepping import around_saves, in_background, take_over
from support.waiting import event_types, until
from turnkeeper import StoreUnavailable
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.tables import records
from turnkeeper.store.fleet import dispatch
from turnkeeper.store.run.transitions import locked
from turnkeeper.store.turn import turns
from turnkeeper_workers.engine.fairness import window
from turnkeeper_workers.engine.outcomes import Block


def test_a_ticket_carries_no_prompt_and_a_lost_one_is_replaced(client, stepper):
    run = client.start("scripted", script([call("private")]))
    stepper.step()
    assert "private" not in json.dumps(list(stepper.tickets))

    stepper.tickets.clear()
    stepper.run()

    assert run.result(0) == "done"


def test_a_stale_ticket_does_nothing(client, stepper, probe):
    run = client.start("scripted", script([call("a")], [call("b")]))
    stepper.dispatch()
    [first] = stepper.tickets
    stepper.step()

    assert stepper.engine.take_turn(first) == "skipped"
    assert (run.refresh().turns, probe.starts) == (1, {"a": 1})


def test_a_duplicate_ticket_cannot_take_a_running_turn(client, stepper, make_stepper, probe):
    client.start("scripted", script([call("a", gate="go")]))
    stepper.dispatch()
    [ticket] = stepper.tickets
    with in_background(stepper.step):
        probe.wait_until(started={"a"})
        assert make_stepper().engine.take_turn(ticket) == "skipped"
        assert turns.claim(stepper.database, ticket, "a worker that found no lock") is None
        probe.open("go")


def test_a_turn_that_was_taken_over_writes_nothing_and_starts_no_further_call(client, stepper, probe):
    stepper.engine.leases.close()  # As in a frozen worker, nothing tells the turn.
    run = client.start("scripted", script([call("a", "step_by_step", gate="go"), call("b", "step_by_step")]))
    with in_background(stepper.step) as turn:
        probe.wait_until(started={"a"})
        take_over(stepper, run)
        events = event_types(run)
        probe.open("go")

    assert (turn.result(), event_types(run), probe.starts) == ("superseded", events, {"a": 1})


def test_a_turn_whose_lease_has_gone_stale_asks_the_database_before_a_call(client, stepper, probe, monkeypatch):
    run = client.start("scripted", script([call("a")]))
    stepper.engine.leases.close()

    def save_then_freeze(*_):
        yield
        take_over(stepper, run)
        for lease in stepper.engine.leases._held.values():
            lease.renewed_at -= 1000

    around_saves(monkeypatch, save_then_freeze)

    assert (stepper.step(), probe.starts) == ("superseded", {})


def test_a_turn_whose_lease_has_gone_stale_asks_the_database_before_a_model_request(
    client, stepper, probe, monkeypatch
):
    run, claim = client.start("scripted", script()), turns.claim
    stepper.engine.leases.close()

    def claim_then_freeze(*arguments):
        claimed = claim(*arguments)
        take_over(stepper, run)
        for lease in stepper.engine.leases._held.values():
            lease.renewed_at -= 1000
        return claimed

    monkeypatch.setattr(turns, "claim", claim_then_freeze)

    assert (stepper.step(), probe.requests) == ("superseded", {})


@pytest.mark.parametrize("write", ["claim", "save", "write"])
def test_a_write_whose_reply_was_lost_is_made_once(client, stepper, probe, monkeypatch, write):
    original, replies = getattr(turns, write), iter([False, True] * 100)

    def lose_every_other_reply(*arguments):
        reply = original(*arguments)
        if not next(replies):
            raise StoreUnavailable("the connection dropped")
        return reply

    monkeypatch.setattr(turns, write, lose_every_other_reply)
    run = client.start("scripted", script([call("a")]))
    stepper.run()

    assert (run.result(0), probe.starts, probe.requests) == ("done", {"a": 1}, {"1": 1, "2": 1})
    assert event_types(run) == [
        *("run.created", "model.responded", "tool.called", "tool.finished", "turn.finished"),
        *("model.responded", "turn.finished", "run.completed"),
    ]


def test_mail_that_arrives_as_a_run_parks_wakes_it(client, stepper):
    run = client.start("scripted", script())

    class Parking:
        def step(self, turn):
            with stepper.database.transaction() as connection, locked(connection, run.id) as row:
                row.post("message")
            return Block("Nothing has arrived")

        def close(self):
            pass

    stepper.engine.runners = {"agent": Parking(), "unused": stepper.user_code}
    stepper.step()

    assert run.refresh().status == "queued"


def test_a_draining_worker_claims_nothing_and_hands_its_ticket_back(client, stepper, make_stepper):
    run = client.start("scripted", script())
    stepper.dispatch()
    stepper.flags.drain(60)

    assert (stepper.step(), run.refresh().status) == ("skipped", "queued")
    other = make_stepper()
    other.dispatcher.dispatch_once()
    assert [ticket.run_id for ticket in other.tickets] == [run.id]


def test_a_backlog_stays_in_the_database_and_takes_turns(client, stepper, probe):
    runs = [client.start("scripted", script([call(f"{n}a")], name=f"{n}:")) for n in range(12)]
    while stepper.step():
        assert len(stepper.tickets) <= window(16) == 4

    assert {run.result(0) for run in runs} == {"done"}
    assert [note["label"][-2:] for note in probe.notes("request")] == [":1"] * 12 + [":2"] * 12


def test_bytes_stored_a_turn_are_flat_and_a_result_is_stored_once(client, make_stepper):
    stepper = make_stepper(remember=True)

    def stored(turn_count):
        run = client.start("scripted", script(*[[call(f"{n:04}" * 250)] for n in range(turn_count)]))
        stepper.run()
        with stepper.database.connect() as connection:
            bodies = connection.scalars(sa.select(records.c.body).where(records.c.run_id == run.id)).all()
        assert sum("0001 ok" in body for body in bodies) == 1
        return sum(map(len, bodies)) / turn_count

    assert stored(40) <= stored(5)


def test_a_frozen_workers_open_transaction_does_not_block_the_take_over(fleet):
    run = fleet.client.start("scripted", script())
    database = Database(fleet.settings, patient=True)
    with pytest.raises(StoreUnavailable), database.transaction() as connection, locked(connection, run.id) as frozen:
        with in_background(lambda: dispatch.take_over(database, run.id, 0)) as attempt:
            until(attempt.done)
        frozen.emit("too.late")

    assert "too.late" not in event_types(run)


def test_a_worker_that_froze_after_storing_an_unsafe_calls_intent_does_not_start_it(
    client, stepper, probe, monkeypatch
):
    run = client.start("scripted", script([call("a", "charge")]))
    stepper.engine.leases.close()

    def save_then_freeze(turn, changes):
        yield
        if "call/0" in changes.records:
            take_over(stepper, run)
            turn.lease.renewed_at -= 1000

    around_saves(monkeypatch, save_then_freeze)

    assert (stepper.step(), probe.starts) == ("superseded", {})
