"""Waits, limits, schedules and hooks on real workers."""

from types import SimpleNamespace

import sqlalchemy as sa

from support.scripted import call, script
from support.stepping import make_due
from support.waiting import results, until, until_status
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.tables import hook_calls
from turnkeeper.store.run.transitions import locked


def test_every_wait_survives_kill_9_of_all_workers_and_a_wiped_redis(fleet, redis, probe):
    workers, start = [fleet.start_worker() for _ in range(2)], fleet.client.start
    approval = start("scripted", script([call("free"), call("approved", "guarded")], name="a"))
    external = start("scripted", script([call("external", "outside")], name="e"))
    message = start("scripted", script([call("message", "listen")], name="m"))
    chat = start("scripted", script(name="c"), chat=True)
    parent = start(
        "scripted", script([call("p", "delegate", prompts=[script([call("child", "guarded")], name="k")])], name="p")
    )
    budget = start("scripted", script([call("paid")], name="b"), budget={"turns": 1})
    until(lambda: len(fleet.client.list(status="waiting")) == 6 and budget.refresh().status == "blocked")
    sleep = start("scripted", script([call("nap", "nap", seconds=3600)], name="s"))
    ignored = start("scripted", script([call("ignored", "guarded")], name="i"), answer_timeout="1h")
    late = start("scripted", script([call("late", "guarded")], name="l"), deadline="1h")
    delayed = start("scripted", script(name="d"), delay="1h")
    until(lambda: all(run.refresh().status == "waiting" for run in (sleep, ignored, late)))
    until(lambda: not redis.client.keys("turnkeeper:lease:*") and not redis.client.keys("turnkeeper.agent.*"))

    for worker in workers:
        worker.kill()
    redis.client.flushall()
    make_due(SimpleNamespace(database=fleet.client._database))
    with fleet.client._database.transaction() as connection, locked(connection, late.id) as row:
        row.set(deadline_at=row.now)
    approval.approve()
    external.supply(7)
    message.send("Hello")
    fleet.start_worker()
    chat.send("Bye", end=True)
    parent.approve()
    budget.resume(budget={"turns": 2})

    runs = [approval, external, message, chat, parent, budget, sleep, ignored, delayed]
    assert [run.result(timeout=60) for run in runs] == ["done"] * len(runs)
    assert until_status(late, "failed").error.type == "DeadlineExceeded"
    assert (results(external), results(message), results(parent)) == ([7], ["Hello"], [["done"]])
    assert set(probe.requests.values()) == {1}
    assert probe.count("finish") == dict.fromkeys(["free", "approved", "child", "paid", "nap"], 1)


def test_a_tree_deeper_than_the_fleet_has_slots_finishes(either):
    either.start_worker("--concurrency", "1")

    assert either.client.start("scripted", script([call("d", "descend", levels=8)])).result(timeout=90) == "done"
    assert len(either.client.list(status="completed")) == 9


def test_a_limit_holds_over_two_workers_and_a_dead_workers_slots_come_back(fleet, probe):
    assert fleet.command("limit", "agent:scripted", "--concurrency", "2").stdout == "agent:scripted (concurrency 2)\n"
    doomed = fleet.start_worker()
    runs = [fleet.client.start("scripted", script([call(str(n), gate="go", seconds=0.05)])) for n in range(8)]
    until(lambda: len(probe.starts) == 2)
    fleet.start_worker()
    fleet.start_worker()
    assert len(probe.starts) == 2

    doomed.kill()
    probe.open("go")

    assert {run.result(timeout=60) for run in runs} == {"done"}
    marks = sorted(
        (note["at"], note["what"])
        for what in ("start", "finish")
        for note in probe.notes(what)
        if note["pid"] != doomed.pid
    )
    assert max(sum(1 if what == "start" else -1 for _, what in marks[:end]) for end in range(len(marks))) <= 2


def test_two_beats_start_one_run_a_tick_and_none_while_the_last_is_going(fleet, probe):
    worker = fleet.start_worker("--beat", "--log-level", "info", source="support.shop")
    beat = fleet.spawn("celery", "-A", "support.shop", "beat", "--loglevel", "info")
    until(lambda: beat.logs().count("Sending due task pulse") >= 4)

    until(lambda: "skipped: this tick was handled" in worker.logs() and "is still going" in worker.logs())
    until(lambda: len(fleet.client.list(labels={"schedule": "pulse"})) >= 3)
    assert len(fleet.client.list(labels={"schedule": "slow"})) == 1
    probe.open("go")
    until(lambda: len(fleet.client.list(labels={"schedule": "slow"})) > 1)


def test_hooks_fire_when_a_run_waits_blocks_and_ends(either, probe):
    either.start_worker(source="support.shop")
    run = either.client.start("scripted", script([call("a", "guarded")]), budget={"turns": 1})
    until(lambda: any(label.startswith("waiting") for label in probe.count("hook")))
    run.approve()
    until(lambda: "blocked blocked" in probe.count("hook"))
    run.cancel()

    until(lambda: "ended cancelled" in probe.count("hook") and not owed(either))
    assert sum(probe.count("hook").values()) == 3


def test_a_hook_is_sent_again_until_it_has_succeeded(fleet, redis, probe):
    worker = fleet.start_worker(source="support.shop", HOOKS_FAIL_UNTIL="mended")
    fleet.client.start("scripted", script()).result(timeout=60)
    until(lambda: "the mail server is down" in worker.logs())
    worker.kill()
    redis.client.flushall()
    probe.open("mended")

    with fleet.client._database.transaction() as connection:
        connection.execute(sa.update(hook_calls).values(due_at=now()))
    fleet.start_worker(source="support.shop")

    until(lambda: not owed(fleet))
    assert probe.count("hook") == {"ended completed": 2}


def owed(fleet):
    with fleet.client._database.connect() as connection:
        return connection.execute(sa.select(hook_calls)).all()
