"""Group commit on PostgreSQL."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
import sqlalchemy as sa

from support.faults import around
from support.scripted import agent, call, script
from support.stepping import agent_calling, in_background, take_over
from support.waiting import event_types, until
from turnkeeper import StoreUnavailable
from turnkeeper.errors import StoreRefused
from turnkeeper.store.db.tables import runs
from turnkeeper.store.run import records
from turnkeeper.store.run.transitions import locked
from turnkeeper.store.turn import group_commit, turns
from turnkeeper.store.turn.claims import Ticket
from turnkeeper.store.turn.turns import Changes
from turnkeeper_workers import AgentConfig
from turnkeeper_workers.engine.turn import Turn
from turnkeeper_workers.steps import bridge
from turnkeeper_workers.steps.turn import Steps


@pytest.fixture
def settings(fleet_settings):
    return fleet_settings


def claims(client, stepper, count):
    started = [client.start("scripted", script()) for _ in range(count)]
    return [turns.claim(stepper.database, Ticket(run.id, 0, "scripted", 0), "me") for run in started]


def note(claim):
    return Changes(records={"note": claim.id}, events=[("noted", {})])


def stored_note(stepper, claim):
    with stepper.database.connect() as connection:
        return records.read(connection, claim.id, ["note"]).get("note")


@pytest.fixture
def groups(monkeypatch):
    """For each statement, whether each of its writes was stored."""
    sent, send = [], group_commit.send

    def noting(database, writes):
        stored = send(database, writes)
        sent.append({write.run_id: write.run_id in stored for write in writes})
        return stored

    monkeypatch.setattr(group_commit, "send", noting)
    return sent


def save_together(stepper, groups, writes):
    """As while another statement is under way. Returns each write's error, and whether the group stored it."""
    group = group_commit.GroupCommit.of(stepper.database)
    groups.clear()
    with ThreadPoolExecutor(len(writes)) as pool, group._sending:
        saving = [pool.submit(turns.save, stepper.database, claim, 1, changes) for claim, changes in writes]
        until(lambda: len(group._waiting) == len(writes))
    [stored] = groups
    return [
        (each.exception() and type(each.exception()), stored[it.id])
        for each, (it, _) in zip(saving, writes, strict=True)
    ]


def test_writes_that_wait_share_a_statement_and_each_run_gets_its_own(client, stepper, groups):
    held = claims(client, stepper, 5)

    assert save_together(stepper, groups, [(each, note(each)) for each in held]) == [(None, True)] * 5
    for claim in held:
        assert stored_note(stepper, claim) == claim.id
        assert [(event.seq, event.type) for event in client.events(claim.id)] == [(1, "run.created"), (2, "noted")]


def test_a_superseded_write_stores_nothing_beside_one_that_stands(client, stepper, groups):
    stale, fresh = claims(client, stepper, 2)
    take_over(stepper, stale)
    writes = [(stale, note(stale)), (fresh, note(fresh))]

    assert save_together(stepper, groups, writes) == [(turns.Superseded, False), (None, True)]
    assert (stored_note(stepper, stale), "noted" in event_types(client.get(stale.id))) == (None, False)


def test_a_write_keeps_what_another_has_done_to_the_run_since_its_turn_last_saw_it(client, stepper, groups):
    [claim] = claims(client, stepper, 1)
    client.get(claim.id).send("Hello")

    assert save_together(stepper, groups, [(claim, note(claim))]) == [(None, False)]
    assert event_types(client.get(claim.id)) == ["run.created", "message.received", "noted"]


def test_a_write_that_the_database_refuses_fails_no_other(client, stepper, groups):
    bad, good = claims(client, stepper, 2)
    writes = [(bad, Changes(turns=2**40)), (good, note(good))]

    assert save_together(stepper, groups, writes) == [(StoreRefused, False), (None, False)]
    assert stored_note(stepper, good) == good.id


def test_a_locked_run_delays_only_its_own_write(client, stepper, groups):
    busy, free = claims(client, stepper, 2)
    with ThreadPoolExecutor(1) as pool, stepper.database.transaction() as connection, locked(connection, busy.id):
        waiting = pool.submit(turns.save, stepper.database, busy, 1, note(busy))
        until(lambda: {busy.id: False} in groups)
        turns.save(stepper.database, free, 1, note(free))
        assert (stored_note(stepper, free), waiting.done()) == (free.id, False)

    assert stored_note(stepper, busy) == busy.id


def test_a_large_write_is_sent_by_itself(client, stepper, groups):
    [claim], changes = claims(client, stepper, 1), Changes(records={"note": "é" * 2**19})
    groups.clear()
    turns.save(stepper.database, claim, 1, changes)

    assert (stored_note(stepper, claim), groups) == (changes.records["note"], [])


@pytest.mark.parametrize("made", [True, False])
def test_a_batch_whose_connection_drops_is_made_once(client, stepper, probe, monkeypatch, made):
    def drop(database, writes):
        if writes in seen:
            return send(database, writes)
        if made:
            send(database, writes)
        seen.append(writes)
        raise StoreUnavailable("the connection dropped")

    seen, send = [], group_commit.send
    monkeypatch.setattr(group_commit, "send", drop)
    run = client.start("scripted", script([call("a")]))
    stepper.run()

    assert (run.result(0), probe.starts, probe.requests) == ("done", {"a": 1}, {"1": 1, "2": 1})
    assert len(seen) >= 5
    assert event_types(run) == [
        *("run.created", "model.responded", "tool.called", "tool.finished", "turn.finished"),
        *("model.responded", "turn.finished", "run.completed"),
    ]


def test_a_batch_leaves_a_run_as_a_write_under_its_lock_does(client, stepper, monkeypatch):
    times = [column.name for column in runs.c if column.name.endswith("_at")]
    varying = ("id", "seconds", "checkpoint", "fingerprint")

    def rows():
        run = client.start("scripted", script([call("a")]), deadline="1h")
        while stepper.step():
            with stepper.database.connect() as connection:
                row = dict(connection.execute(sa.select(runs).where(runs.c.id == run.id)).mappings().one())
            yield row | {name: row[name] is not None for name in (*times, *varying)}
        yield event_types(run)

    batched = list(rows())
    monkeypatch.setattr(group_commit, "send", lambda *_: {})

    assert (len(batched), batched) == (3, list(rows()))


def test_whoever_waits_is_told_of_a_batched_completion(client, stepper):
    run, told = client.start("scripted", script()), []
    with client._changes.subscribed(run.id, lambda: told.append(True)):
        until(lambda: told, "the listener to begin")
        told.clear()
        with in_background(stepper.run):
            until(lambda: told, "the notification")

    assert run.refresh().status == "completed"


def test_a_tool_that_outlives_its_turn_gets_no_write_in_ahead_of_the_commit(client, make_stepper, probe, monkeypatch):
    async def stubborn() -> str:
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        while not probe.is_open("go"):
            with suppress(asyncio.CancelledError):
                await probe.await_gate("go")
        asyncio.current_task().add_done_callback(lambda _: probe.open("ended"))
        return "too late"

    @contextmanager
    def once_it_has_returned(*_, **__):
        probe.open("go")
        probe.pass_gate("ended")
        yield

    monkeypatch.setattr(Turn, "commit", around(Turn.commit, once_it_has_returned))
    run = client.start("agent", "Go")
    make_stepper(AgentConfig(agent_calling(stubborn), tool_timeout=0.05)).step()

    assert (run.refresh().status, "tool.finished" in event_types(run)) == ("failed", False)


def test_an_unsafe_call_whose_intent_was_refused_does_not_start(client, stepper, probe, monkeypatch):
    stepper.engine.leases.close()
    run = client.start("scripted", script([call("unsafe", "charge"), call("sibling")]))
    save = turns.save

    def take_over_before_the_intent(database, claim, number, changes):
        if any('"starts"' in body for body in changes.records.values()):
            probe.wait_until(finished=["sibling"])
            take_over(stepper, run)
        save(database, claim, number, changes)

    monkeypatch.setattr(turns, "save", take_over_before_the_intent)
    monkeypatch.setattr(Steps, "_halt_soon", lambda *_: None)  # The halt would race with the call.

    assert (stepper.step(), probe.starts) == ("superseded", {"sibling": 1})


def test_a_slow_batch_does_not_count_against_a_tools_time(client, make_stepper, probe, monkeypatch):
    send = group_commit.send

    def stall_the_response(database, writes):
        if writes[0].events and not stalled:
            stalled.append(time.monotonic())
            until(lambda: time.monotonic() > stalled[0] + 1, "more than the tool's time to pass")
        return send(database, writes)

    stalled = []
    monkeypatch.setattr(group_commit, "send", stall_the_response)
    monkeypatch.setattr(bridge, "_LOOK_SECONDS", 0.1)
    run = client.start("scripted", script([call("a")]))
    make_stepper(AgentConfig(agent, tool_timeout=0.9)).run()

    assert run.result(0) == "done"


def test_a_plan_that_is_made_for_a_young_store_scans_none_of_its_runs_or_records(client, stepper):
    claims(client, stepper, 20)
    nothing = dict.fromkeys(("runs", "records", "drop", "events"), "[]")
    with stepper.database.connect() as connection:
        plan = str(connection.exec_driver_sql(f"EXPLAIN {group_commit._STATEMENT}", nothing).all())

    assert "turnkeeper_runs_pkey" in plan and "Seq Scan on turnkeeper_r" not in plan
