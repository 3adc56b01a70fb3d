"""Under load, a server in trouble loses no run and repeats no call, is named, and is got over with no restart.

A trouble lasts until the logs and `doctor` name it, and then for two leases, or for TROUBLE_SECONDS.
"""

import os
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import psutil
import psycopg
import pytest

from support.fleet import LEASE
from support.proxy import Proxy
from support.scripted import agent, call, model, script
from support.servers import Postgres, not_as_root
from support.waiting import event_types, until
from turnkeeper import Settings
from turnkeeper.errors import StoreUnavailable
from turnkeeper.store.db.database import Database
from turnkeeper_workers.engine.outcomes import backoff
from turnkeeper_workers.testing.stepper import Stepper

SECONDS = float(os.environ.get("TROUBLE_SECONDS", 2 * LEASE))
RUNS = 30


class Load:
    """Half of its runs are in a call when the trouble begins, and those calls end within it."""

    def __init__(self, fleet, probe, padding=""):
        self.fleet, self.probe = fleet, probe
        self.workers = [fleet.start_worker("--concurrency", RUNS // 4 + 1) for _ in range(2)]
        self.runs = [
            fleet.client.start(
                "scripted",
                script(
                    [call(f"{n}a{padding}", gate="in")], [call(f"{n}b", gate="over")], [call(f"{n}c")], name=f"{n}:"
                ),
            )
            for n in range(RUNS)
        ]
        until(lambda: len(probe.starts) >= RUNS // 2)

    def suffers(self, logged, diagnosed=None):
        self.probe.open("in")
        until(lambda: any(logged in worker.logs() for worker in self.workers), f"a log of {logged!r}")
        if diagnosed:
            until(lambda: diagnosed in str(self.fleet.json("doctor")), f"doctor to say {diagnosed!r}")
        outlast()

    def recovers(self):
        self.probe.open("over")
        assert [run.result(timeout=120) for run in self.runs] == ["done"] * RUNS
        assert Counter((self.probe.starts + self.probe.requests).values()) == {1: 7 * RUNS}
        assert all(worker.alive and "not-a-real-password" not in worker.logs() for worker in self.workers)


def outlast():
    over = time.monotonic() + SECONDS
    until(lambda: time.monotonic() > over, timeout=SECONDS + 1)


@pytest.fixture
def own_postgres(closing):
    return closing(Postgres("max_connections=40"))


@pytest.fixture
def own_fleet(own_postgres, redis, fleet_with, tmp_path):
    return fleet_with(Settings(database_url=own_postgres.url(), redis_url=redis.url, home=tmp_path / "home"))


def test_redis_at_maxmemory(fleet, redis, probe):
    load = Load(fleet, probe)
    redis.client.config_set("maxmemory", 1)
    load.suffers("'maxmemory'", "It is at maxmemory")
    redis.client.config_set("maxmemory", 0)
    load.recovers()


def test_redis_evicting_keys(fleet, redis, probe):
    def crowd_out():
        """Leases expire sooner than these do, so they are the first to go."""
        while not over.wait(0.005):
            with suppress(Exception):
                redis.client.set(os.urandom(8), bytes(20_000), ex=3600)

    load, over = Load(fleet, probe), threading.Event()
    redis.client.config_set("maxmemory-policy", "volatile-ttl")
    redis.client.config_set("maxmemory", redis.client.info()["used_memory"] + 2**20)
    threading.Thread(target=crowd_out, daemon=True).start()
    try:
        load.suffers("Redis has evicted keys", "can evict leases and tickets")
        load.recovers()
    finally:
        over.set()


def test_postgresql_frozen(own_fleet, own_postgres, probe):
    load, server = Load(own_fleet, probe), psutil.Process(own_postgres.popen.pid)
    server.suspend()
    with ExitStack() as frozen:
        frozen.callback(server.resume)
        for process in server.children():
            with suppress(psutil.NoSuchProcess):
                process.suspend()
                frozen.callback(process.resume)
        load.suffers("it is frozen or cut off", "It is frozen or overloaded")
    load.recovers()


def test_postgresql_read_only(own_fleet, own_postgres, probe):
    def set_read_only(value):
        with psycopg.connect(own_postgres.url(), autocommit=True) as connection:
            connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            connection.execute("SELECT pg_reload_conf()")

    load = Load(own_fleet, probe)
    set_read_only("on")
    load.suffers("read-only transaction", "let it take writes again")
    set_read_only("off")
    load.recovers()


def test_postgresql_read_only_is_left_with_no_connection_beyond_the_pool(own_postgres, closing):
    database = closing(Database(Settings(database_url=own_postgres.url(), database_connections=2), patient=True))
    used = []
    for _ in range(5):
        with database.connect() as reader, pytest.raises(StoreUnavailable), database.connect() as writer:
            used += [each.connection.driver_connection for each in (reader, writer)]
            writer.exec_driver_sql("SET default_transaction_read_only = on")
            writer.exec_driver_sql("DELETE FROM turnkeeper_limits")

    assert len(set(used)) == 10, "After a fail-over, the old connections lead to the former primary."
    assert sum(not each.closed for each in used) <= 2


def test_postgresql_out_of_connections(own_fleet, own_postgres, probe):
    load = Load(own_fleet, probe)
    with ExitStack() as crowd:
        first = crowd.enter_context(psycopg.connect(own_postgres.url(), autocommit=True))
        theirs = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'turnkeeper'"
        while True:
            with suppress(psycopg.OperationalError):
                while True:
                    crowd.callback(psycopg.connect(own_postgres.url()).close)
            if not first.execute(theirs).fetchall():
                break
        load.suffers("too many clients", "Raise max_connections")
    load.recovers()


def test_postgresql_out_of_disk(own_postgres, redis, fleet_with, probe, tmp_path):
    (disk := own_postgres.folder / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "none", disk], capture_output=True).returncode:
        pytest.skip("This user may not mount a small disk.")
    try:
        not_as_root(disk)
        own_postgres.execute(f"CREATE TABLESPACE small LOCATION '{disk}'")
        own_postgres.execute("CREATE DATABASE cramped TABLESPACE small")
        settings = Settings(database_url=own_postgres.url("cramped"), redis_url=redis.url, home=tmp_path / "home")
        load = Load(fleet_with(settings), probe, padding=os.urandom(4000).hex())
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(40 * 2**20))
        load.suffers("No space left on device", "Free some of its disk")
        (disk / "filler").unlink()
        load.recovers()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.fixture
def through_proxies(postgres, redis, fleet_settings, fleet_with, closing):
    def make(delay=0):
        proxies = [closing(Proxy(server.port, delay)) for server in (postgres, redis)]
        database_url = postgres.url("copy").replace(str(postgres.port), str(proxies[0].port))
        fleet = fleet_with(fleet_settings)
        fleet.environment["TURNKEEPER_DATABASE_URL"] = database_url
        fleet.environment["TURNKEEPER_REDIS_URL"] = f"redis://127.0.0.1:{proxies[1].port}/0"
        return fleet, proxies

    return make


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="It needs Linux.")
def test_connections_dropped_in_silence(through_proxies, probe):
    fleet, proxies = through_proxies()
    fleet.environment["TURNKEEPER_LEASE_SECONDS"] = "10"
    load = Load(fleet, probe)
    for proxy in proxies:
        proxy.forget_connections()
    load.suffers("it is frozen or cut off")
    load.recovers()


def test_twenty_milliseconds_to_each_server(through_proxies, probe):
    load = Load(through_proxies(delay=0.01)[0], probe)
    probe.open("in")
    outlast()
    load.recovers()


def test_three_hundred_hung_sync_tools_hold_up_no_other_run(fleet, probe):
    worker = fleet.start_worker(TURNKEEPER_TOOL_TIMEOUT="1")
    hung = [script([call(f"{n}.{it}", "work_in_thread", gate="never") for it in range(10)]) for n in range(30)]
    runs = [fleet.client.start("scripted", each) for each in hung]
    until(lambda: len(probe.starts) == 300)

    assert fleet.client.start("scripted", script([call("other", "work_in_thread")])).result(timeout=60) == "done"
    assert {run.wait(timeout=60).status for run in runs} <= {"completed", "failed"}
    assert (set(probe.starts.values()), worker.alive) == ({1}, True)


@pytest.mark.timeout(180 + 2 * SECONDS)
def test_a_provider_that_is_down_and_comes_back(fleet, probe):
    worker = fleet.start_worker()
    down = model(status=503, times=10**6, until="back")
    runs = [fleet.client.start("scripted", script([call(f"{n}")], [down], name=f"{n}:")) for n in range(100)]
    until(lambda: "Runs of scripted wait, and will try again. They have met ModelHTTPError" in worker.logs())
    until(lambda: "runs of scripted wait out an error" in str(fleet.json("doctor")))
    until(lambda: all(probe.requests[f"{n}:2"] >= 3 for n in range(100)), pause=0.2)
    outlast()

    probe.open("back")

    assert [run.result(timeout=90) for run in runs] == ["done"] * 100
    assert set(probe.starts.values()) == {1}
    assert "run.recovered" not in {each for run in runs for each in event_types(run)}
    waits = [[it.data["seconds"] for it in run.events() if it.type == "run.retrying"][2] for run in runs]
    assert max(waits) - min(waits) > 1
    last = {note["label"]: int(note["at"]) for note in probe.notes("request") if note["label"].endswith(":2")}
    print(f"At most {max(Counter(last.values()).values())} of the 100 runs came back within one second.")


def test_by_default_retries_outlast_ten_minutes_however_the_dice_fall(monkeypatch):
    monkeypatch.setattr("random.uniform", min)

    assert sum(backoff(retries, None) for retries in range(Settings().max_retries)) > 600


def test_a_bulk_retry_takes_just_the_window_of_an_outage(either, closing):
    client, stepper, failed = either.client, closing(Stepper([agent], either.settings)), []
    for name in "abc":
        failed.append(client.start("scripted", script([call(name, "fail", unless="mended")])))
        stepper.run()
        until(lambda: (datetime.now(UTC) - failed[-1].refresh().updated_at).total_seconds() > 0.005)
    since, end = (run.updated_at - timedelta(milliseconds=2) for run in failed[1:])

    assert (client.list(until="1h"), [run.id for run in client.list(until=since)]) == ([], [failed[0].id])
    assert either.command("retry", "--all", "--since", since.isoformat(), "--until", end.isoformat()).returncode == 0

    assert [run.refresh().status for run in failed] == ["failed", "queued", "failed"]
