"""Starting, joining, draining and watching workers."""

import os
import signal

import pytest
import sqlalchemy as sa
from celery import Celery

from support.fleet import LEASE
from support.processes import free_port
from support.scripted import agent, call, model, script
from support.waiting import event_types, until
from turnkeeper import RunNotFound, queues
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.tables import workers
from turnkeeper_workers import install

WAYS = {
    "turnkeeper worker on prefork": (["--pool", "prefork"], {}),
    "celery -A, create_app": ([], {"app": "support.created_app"}),
    "celery -A, install": ([], {"app": "support.host_app"}),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_kind_of_worker_suspends_on_sigterm_and_the_next_goes_on(fleet, probe, way):
    arguments, options = WAYS[way]
    worker = fleet.start_worker(*arguments, **options)
    run = fleet.client.start("scripted", script([call("a", gate="go", seconds=1.5)], [call("b")]))
    probe.wait_until(started={"a"})

    worker.terminate()
    probe.open("go")

    assert worker.exit_code() == 0
    assert (run.refresh().status, event_types(run)[-1], probe.starts) == ("queued", "run.suspended", {"a": 1})
    fleet.start_worker(*arguments, **options)
    assert run.result(timeout=60) == "done"
    assert probe.starts == {"a": 1, "b": 1}


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_an_embedded_worker_survives_kill_9(embedded, probe, pool):
    worker = embedded.start_worker("--pool", pool)
    run = embedded.client.start("scripted", script([call("a")], [call("b", gate="go")], [call("c")]))
    probe.wait_until(started={"b"})

    worker.kill()
    probe.open("go")
    embedded.start_worker("--pool", pool)

    assert run.result(timeout=60) == "done"
    assert probe.starts == {"a": 1, "b": 2, "c": 1}


@pytest.mark.fresh_database
def test_five_workers_set_up_a_fresh_database_at_once(either):
    workers = [either.start_worker(wait=False) for _ in range(5)]
    for worker in workers:
        until(lambda worker=worker: "Running scripted" in worker.logs())
    for worker in workers:
        either.wait_for(worker)

    assert either.client.start("scripted", script([call("a")])).result(timeout=60) == "done"
    assert not any("Traceback" in worker.logs() for worker in workers)


def test_a_worker_refuses_a_database_that_is_too_new(fleet):
    with fleet.client._database.transaction() as connection:
        connection.execute(sa.text("UPDATE turnkeeper_version SET version_num = '9999'"))

    worker = fleet.start_worker(app="support.created_app", wait=False)

    assert worker.exit_code() == 1
    assert "schema 9999, which is newer" in worker.logs() and "Upgrade Turnkeeper" in worker.logs()
    assert "Traceback" not in worker.logs()


def test_the_default_worker_holds_two_hundred_turns_at_once(fleet, probe):
    fleet.start_worker(TURNKEEPER_LEASE_SECONDS="10")
    runs = [fleet.client.start("scripted", script([model(gate="go")], name=f"{n}:")) for n in range(200)]

    until(lambda: len(probe.requests) == 200)
    probe.open("go")

    assert {run.result(timeout=60) for run in runs} == {"done"}
    assert set(probe.requests.values()) == {1}


def test_sigterm_with_a_backlog_finishes_only_the_started_turns_and_keeps_their_leases(fleet, redis, probe):
    old = fleet.start_worker("--concurrency", "2")
    runs = [fleet.client.start("scripted", script([call(f"{n}a", gate="go")], [call(f"{n}b")])) for n in range(10)]
    until(lambda: len(probe.starts) == 2)

    old.terminate()
    fleet.start_worker()
    until(lambda: len(probe.starts) == 10)
    redis.client.set("timer", 1, px=LEASE * 2000)
    until(lambda: not redis.client.exists("timer"))
    probe.open("go")

    assert old.exit_code() == 0
    assert {run.result(timeout=60) for run in runs} == {"done"}
    assert set(probe.starts.values()) == {1}
    assert sum(note["pid"] == old.pid for note in probe.notes("start")) == 2


def test_a_hung_tool_does_not_keep_a_worker_past_its_shutdown_deadline(fleet, probe):
    worker = fleet.start_worker(TURNKEEPER_SHUTDOWN_SECONDS="0.5")
    run = fleet.client.start("scripted", script([call("hung", "work_in_thread", gate="never")]))
    probe.wait_until(started={"hung"})

    worker.terminate()

    assert worker.exit_code() == 0
    assert run.refresh().status == "queued"
    assert event_types(run)[-2:] == ["tool.abandoned", "run.suspended"]


def test_a_run_waits_for_a_worker_that_has_its_agent(fleet):
    other = fleet.folder / "other.py"
    other.write_text("from pydantic_ai import Agent\nagent = Agent('test', name='other')\n")
    fleet.start_worker(source=other)
    run = fleet.client.start("scripted", script())
    fleet.client.start("other", "hello").result(timeout=60)

    shown = fleet.command("show", run.id).stdout
    assert "queued" in shown and 'No running worker has the agent "scripted"' in shown
    fleet.start_worker()
    assert run.result(timeout=60) == "done"


def test_install_changes_no_setting_and_no_task_of_the_host():
    app = Celery("shop", broker="memory://", set_as_current=False)

    @app.task(name="shop.add")
    def task():
        pass

    before = dict(app.conf), task.acks_late, task.time_limit

    install(app, agents=[agent])

    assert (dict(app.conf), task.acks_late, task.time_limit) == before
    assert {"turnkeeper.turn", "turnkeeper.start"} <= app.tasks.keys()


@pytest.mark.cold
def test_a_host_worker_runs_its_own_tasks_and_only_the_queues_that_it_was_given(fleet, redis):
    shop = Celery(broker=redis.url, backend=redis.url, set_as_current=False)
    fleet.start_worker("-Q", "celery", app="support.host_app", wait=False)
    run = fleet.client.start("scripted", script())

    assert shop.send_task("shop.add", [1, 2]).get(timeout=60) == 3
    assert "No running worker" in run.refresh().reason
    fleet.start_worker("-Q", "turnkeeper", app="support.host_app")
    assert run.result(timeout=60) == "done"


def test_any_celery_producer_can_start_a_run(celery_setup, fleet):
    def send(**options):
        return celery_setup.app.send_task("turnkeeper.start", ["scripted", script()], queue="turnkeeper", **options)

    def stored(task):
        try:
            return fleet.client.get(task.id)
        except RunNotFound:
            return None

    first = send(kwargs={"tenant": "acme"})
    send(kwargs={"tenant": "acme"}, task_id=first.id)
    send(kwargs={"colour": "red"})

    run = until(lambda: stored(first))
    assert (run.result(timeout=60), run.tenant) == ("done", "acme")
    celery_setup.worker.assert_log_exists("start has no option 'colour'")
    assert len(fleet.client.list()) == 1


def test_sigterm_to_a_whole_prefork_group_still_lets_the_turn_finish(fleet, probe):
    worker = fleet.start_worker("--pool", "prefork")
    run = fleet.client.start("scripted", script([call("a", gate="go")], [call("b")]))
    probe.wait_until(started={"a"})

    os.killpg(worker.pid, signal.SIGTERM)
    until(lambda: "Warm shutdown" in worker.logs())
    probe.open("go")

    assert worker.exit_code() == 0 and "Traceback" not in worker.logs()
    assert (event_types(run)[-1], probe.count("finish")) == ("run.suspended", {"a": 1})


def test_a_broker_url_meant_for_another_app_is_ignored(fleet):
    fleet.start_worker(CELERY_BROKER_URL=f"redis://127.0.0.1:{free_port()}")

    assert fleet.client.start("scripted", script()).result(timeout=60) == "done"


def test_a_run_stays_with_a_worker_that_has_room_and_leaves_nothing_in_redis(fleet, probe, redis):
    pair = [fleet.start_worker(wait=False) for _ in range(2)]
    for worker in pair:
        fleet.wait_for(worker)
    run = fleet.client.start("scripted", script(*[[call(str(number))] for number in range(12)]))

    assert run.result(timeout=60) == "done"
    assert len({event.data["worker"] for event in run.events() if event.type == "turn.finished"}) == 1
    assert redis.client.keys("*turnkeeper.worker*") == []


def test_a_ticket_in_a_dead_workers_own_queue_is_replaced_and_the_queue_removed(fleet, probe, redis):
    worker = fleet.start_worker(source="support.faulty", FAULT="before:claim:2")
    run = fleet.client.start("scripted", script([call("a")]))
    assert worker.exit_code() == -signal.SIGKILL
    with fleet.client._database.transaction() as connection:
        dead = connection.scalar(sa.update(workers).values(expires_at=now(-7200)).returning(workers.c.id))
    redis.client.lpush(queues.of_worker(dead), "a ticket that it never took")

    other = fleet.start_worker()
    assert (run.result(timeout=60), probe.starts) == ("done", {"a": 1})
    other.terminate()
    assert (other.exit_code(), redis.client.keys("*turnkeeper.worker*")) == (0, [])
