"""Frozen workers, doubled messages, and servers that go away."""

import pytest

from support.fleet import LEASE
from support.proxy import Proxy
from support.scripted import call, model, script
from support.waiting import event_types, until

TWO_TURNS = script([call("quick"), call("slow", gate="go")], [call("last")])
ONCE = {"quick": 1, "slow": 1, "last": 1, "1": 1, "2": 1, "3": 1}
HOSTS = {"worker": {}, "host app on prefork": {"app": "support.host_app"}}


def outlast_two_leases(redis):
    redis.client.set("timer", 1, px=LEASE * 2500)
    until(lambda: not redis.client.exists("timer"))


def test_a_frozen_worker_stores_nothing_and_starts_nothing_when_it_thaws(fleet, probe):
    frozen = fleet.start_worker()
    run = fleet.client.start("scripted", script([call("a", "step_by_step", gate="go"), call("b", "step_by_step")]))
    probe.wait_until(started={"a"})
    frozen.kill("SIGSTOP")
    probe.open("go")
    fleet.start_worker()
    assert run.result(timeout=60) == "done"
    events = list(run.events())

    frozen.kill("SIGCONT")
    until(lambda: "was taken over" in frozen.logs())

    assert probe.starts == {"a": 2, "b": 1}
    assert list(run.events()) == events
    assert frozen.alive


def test_every_message_delivered_twice_changes_nothing(fleet, probe):
    for _ in range(2):
        fleet.start_worker(source="support.faulty", FAULT="twice")
    runs = [fleet.client.start("scripted", script([call(f"{n}a")], [call(f"{n}b")], name=f"{n}:")) for n in range(20)]

    assert [run.result(timeout=60) for run in runs] == ["done"] * 20
    assert set(probe.starts.values()) == set(probe.requests.values()) == {1}
    assert (len(probe.starts), len(probe.requests)) == (40, 60)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("mishap", ["wiped", "restarted"])
def test_losing_redis_in_mid_turn_repeats_nothing(fleet, redis, probe, mishap, host):
    workers = [fleet.start_worker(**HOSTS[host]) for _ in range(2)]
    run = fleet.client.start("scripted", TWO_TURNS)
    probe.wait_until(started={"slow"}, finished={"quick"})

    if mishap == "wiped":
        outlast_two_leases(redis)
        redis.client.flushall()
    else:
        redis.kill()
        until(lambda: all("Connection to broker lost" in worker.logs() for worker in workers))
        redis.start()
    outlast_two_leases(redis)
    probe.open("go")

    assert run.result(timeout=60) == "done"
    assert probe.starts + probe.requests == ONCE
    assert "run.recovered" not in event_types(run)
    assert all(worker.alive for worker in workers)


def test_a_turn_that_ends_while_redis_is_away_is_kept_and_its_successor_follows(fleet, redis, probe):
    worker = fleet.start_worker()
    run = fleet.client.start("scripted", TWO_TURNS)
    probe.wait_until(started={"slow"})

    redis.kill()
    probe.open("go")
    until(lambda: "turn.finished" in event_types(run))
    started_meanwhile = fleet.client.start("scripted", script(name="other"))
    redis.start()

    assert run.result(timeout=60) == started_meanwhile.result(timeout=60) == "done"
    assert probe.starts + probe.requests == ONCE | {"other1": 1}
    assert worker.alive


@pytest.mark.parametrize("during", ["tool", "model"])
def test_a_turn_keeps_its_results_while_postgresql_restarts(fleet, postgres, redis, probe, during):
    workers = [fleet.start_worker() for _ in range(2)]
    first = (
        [call("quick"), call("slow", gate="go")]
        if during == "tool"
        else [model(gate="go"), call("quick"), call("slow")]
    )
    run = fleet.client.start("scripted", script(first, [call("last")]))
    until(lambda: "slow" in probe.starts if during == "tool" else probe.requests)

    postgres.crash()
    probe.open("go")
    until(lambda: any("Waiting for the database" in worker.logs() for worker in workers))
    outlast_two_leases(redis)
    postgres.start()

    assert run.result(timeout=60) == "done"
    assert probe.starts + probe.requests == ONCE
    assert [event.seq for event in run.events()] == list(range(1, len(event_types(run)) + 1))
    assert all(worker.alive and "not-a-real-password" not in worker.logs() for worker in workers)


def test_recovery_waits_for_a_database_that_is_down_when_the_worker_starts(fleet, postgres, probe):
    killed = fleet.start_worker()
    run = fleet.client.start("scripted", TWO_TURNS)
    probe.wait_until(started={"slow"})
    killed.kill()
    postgres.crash()

    worker = fleet.start_worker(wait=False)
    until(lambda: "Runs are delayed" in worker.logs())
    probe.open("go")
    postgres.start()

    assert run.result(timeout=60) == "done"


def test_a_worker_goes_on_after_its_connections_are_dropped_again_and_again(fleet, redis, probe):
    worker = fleet.start_worker()
    for _ in range(5):
        until(lambda: any(client["cmd"] == "brpop" for client in redis.client.client_list()))
        redis.client.client_kill_filter(_type="normal", skipme=True)

    assert fleet.client.start("scripted", script([call("a")])).result(timeout=60) == "done"
    assert worker.alive


def test_a_worker_that_gets_nothing_while_turns_are_due_reconnects(fleet, redis):
    proxy = Proxy(redis.port)
    worker = fleet.start_worker(TURNKEEPER_BROKER_URL=f"redis://127.0.0.1:{proxy.port}/0")
    until(lambda: proxy.consumers)
    proxy.silence_consumers()

    assert fleet.client.start("scripted", script([call("a")])).result(timeout=60) == "done"
    assert "this worker gets none" in worker.logs()
    proxy.close()
