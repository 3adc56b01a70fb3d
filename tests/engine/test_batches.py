"""Group commit on PostgreSQL."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import combinations
from typing import get_args

import pytest
import sqlalchemy as sa

from support.faults import around
from support.scripted import agent, call, script
from support.stepping import agent_calling, in_background, take_over
from support.waiting import event_types, until
from turnkeeper import StoreUnavailable
from turnkeeper.store.db import prepared
from turnkeeper.store.db.tables import runs
from turnkeeper.store.run import records
from turnkeeper.store.run.transitions import locked
from turnkeeper.store.turn import group_commit, moves, turns
from turnkeeper.store.turn.claims import Ticket
from turnkeeper.store.turn.turns import Changes
from turnkeeper_workers import AgentConfig
from turnkeeper_workers.engine.turn import Turn
from turnkeeper_workers.steps import bridge
from turnkeeper_workers.steps.turn import Supervision


@pytest.fixture
def settings(fleet_settings):
    return fleet_settings


def claims(client, stepper, count):
    started = [client.start("scripted", script()) for _ in range(count)]
    return [turns.claim(stepper.database, Ticket(run.id, 0, "scripted", 0), "me") for run in started]


def note(claim):
    return Changes(records={"note": claim.id}, events=[("noted", {})])


def stored_note(stepper, claim):
    return records.read_at_once(stepper.database, claim.id, ["note"]).get("note")


def saved_together(stepper, probe, monkeypatch, writes):
    """Holds the first write's batch until the others wait. Returns their replies, and the size of each batch."""
    sizes, make = [], moves.make

    def counting(line, batch):
        sizes.append(len(batch))
        probe.pass_gate("go")
        return make(line, batch)

    monkeypatch.setattr(moves, "make", counting)
    replies = [turns.save_soon(stepper.database, writes[0][0], 1, writes[0][1])]
    until(lambda: sizes)
    replies += [turns.save_soon(stepper.database, claim, 1, changes) for claim, changes in writes[1:]]
    probe.open("go")
    return [reply.result(30) is not None for reply in replies], sizes


def test_writes_that_wait_share_a_statement_and_each_run_gets_its_own(client, stepper, probe, monkeypatch):
    held = claims(client, stepper, 5)

    assert saved_together(stepper, probe, monkeypatch, [(each, note(each)) for each in held]) == ([True] * 5, [1, 4])
    for claim in held:
        assert stored_note(stepper, claim) == claim.id
        assert [(event.seq, event.type) for event in client.events(claim.id)] == [(1, "run.created"), (2, "noted")]


def test_a_superseded_write_stores_nothing_beside_one_that_stands(client, stepper, probe, monkeypatch):
    first, stale, fresh = claims(client, stepper, 3)
    writes = [(first, note(first)), (stale._replace(epoch=0), note(stale)), (fresh, note(fresh))]

    assert saved_together(stepper, probe, monkeypatch, writes) == ([True, False, True], [1, 2])
    assert (stored_note(stepper, stale), event_types(client.get(stale.id))) == (None, ["run.created"])


def test_a_write_that_the_database_refuses_fails_no_other(client, stepper, probe, monkeypatch):
    first, bad, good = claims(client, stepper, 3)
    writes = [(first, note(first)), (bad, Changes(turns=2**40)), (good, note(good))]

    assert saved_together(stepper, probe, monkeypatch, writes)[0] == [True, False, False]
    turns.save(stepper.database, good, 1, note(good))
    assert stored_note(stepper, good) == good.id


def test_a_locked_run_delays_only_its_own_write(client, stepper):
    busy, free = claims(client, stepper, 2)
    with ExitStack() as stack:
        saving = stack.enter_context(ThreadPoolExecutor(1))
        with stepper.database.transaction() as connection, locked(connection, busy.id):
            assert turns.save_soon(stepper.database, busy, 1, note(busy)).result(30) is None
            waiting = saving.submit(turns.save, stepper.database, busy, 1, note(busy))
            turns.save(stepper.database, free, 1, note(free))
            assert (stored_note(stepper, free), waiting.done()) == (free.id, False)

    assert stored_note(stepper, busy) == busy.id


def test_a_large_write_is_sent_by_itself(client, stepper):
    [claim], changes = claims(client, stepper, 1), Changes(records={"note": "é" * 2**19})

    assert turns.save_soon(stepper.database, claim, 1, changes) is None
    turns.save(stepper.database, claim, 1, changes)
    assert stored_note(stepper, claim) == changes.records["note"]


@pytest.mark.parametrize("made", [True, False])
def test_a_batch_whose_connection_drops_is_made_once(client, stepper, probe, monkeypatch, made):
    pairs = prepared.Line.pairs

    def drop(line, statement, *values):
        if statement.name == b"turnkeeper_read":
            return pairs(line, statement, *values)
        if made and values not in seen:
            pairs(line, statement, *values)
        if values in seen:
            return pairs(line, statement, *values)
        seen.append(values)
        raise StoreUnavailable("the connection dropped")

    seen = []
    monkeypatch.setattr(prepared.Line, "pairs", drop)
    run = client.start("scripted", script([call("a")]))
    stepper.run()

    assert (run.result(0), probe.starts, probe.requests, len(seen)) == ("done", {"a": 1}, {"1": 1, "2": 1}, 7)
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
    monkeypatch.setattr(group_commit, "_send", lambda *_: {})

    assert (len(batched), batched) == (3, list(rows()))


def test_whoever_waits_is_told_of_a_batched_completion(client, stepper):
    run, told = client.start("scripted", script()), []
    with client._changes.subscribed(run.id, lambda: told.append(True)):
        until(lambda: told, "the listener to begin")
        told.clear()
        with in_background(stepper.run):
            until(lambda: told, "the notification")

    assert run.refresh().status == "completed"


@pytest.mark.parametrize("acts", [each for size in range(1, 5) for each in combinations(get_args(moves.Act), size)])
def test_any_mix_of_acts_does_to_each_run_what_its_own_act_says(client, stepper, acts):
    held = dict(zip(acts, claims(client, stepper, len(acts)), strict=True))
    batch = [
        turns._move(stepper.database, claim, 1, note(claim), act, publish=False, mail=0, output="7")
        if act != "claim"
        else moves.Move(client.start("scripted").id, act, {"epoch": 0, "worker": "me"})
        for act, claim in held.items()
    ]
    with closing(prepared.Line(stepper.database)) as line:
        assert moves.make(line, batch).keys() == {move.run_id for move in batch}
        assert moves.make(line, batch) == {}, "none is made twice"

    expected = {"claim": ("running", 0, 1), "save": ("running", 0, 2), "advance": ("queued", 1, 2)}
    with stepper.database.connect() as connection:
        for move in batch:
            row = connection.execute(sa.select(runs).where(runs.c.id == move.run_id)).one()
            assert (row.status, row.step, row.seq) == expected.get(move.act, ("completed", 1, 2))
            assert (row.epoch, row.output) == (1, 7 if move.act == "complete" else None)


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


def test_an_unsafe_call_whose_intent_was_refused_does_not_start_though_a_sibling_learns_it_first(
    client, stepper, probe, monkeypatch
):
    stepper.engine.leases.close()
    run = client.start("scripted", script([call("unsafe", "charge"), call("sibling")]))
    make, save = moves.make, Turn.save

    def take_over_before_the_intent(line, batch):
        if any('"starts"' in body for move in batch for body in move.records.values()) and not probe.is_open("lost"):
            probe.pass_gate("sibling saves")
            take_over(stepper, run)
            probe.open("lost")
        return make(line, batch)

    monkeypatch.setattr(moves, "make", take_over_before_the_intent)
    monkeypatch.setattr(Turn, "save", lambda *arguments: (probe.open("sibling saves"), save(*arguments)))
    monkeypatch.setattr(Supervision, "_halt_soon", lambda *_: None)  # The halt would race with the call.

    assert (stepper.step(), probe.starts) == ("superseded", {"sibling": 1})


def test_a_slow_batch_does_not_count_against_a_tools_time(client, make_stepper, probe, monkeypatch):
    make, give_up, looks = moves.make, Supervision._give_up, []

    def stall_the_response(line, batch):
        if batch[0].act == "save":
            until(lambda: len(looks) > 10)
        return make(line, batch)

    monkeypatch.setattr(moves, "make", stall_the_response)
    monkeypatch.setattr(bridge, "_LOOK_SECONDS", 0.1)
    monkeypatch.setattr(Supervision, "_give_up", lambda *arguments: looks.append(1) or give_up(*arguments))
    run = client.start("scripted", script([call("a")]))
    make_stepper(AgentConfig(agent, tool_timeout=0.9)).run()

    assert run.result(0) == "done"
