"""Poolers, TLS, URLs from other tools, other brokers and narrow rights: each works, or is refused with the reason."""

import os
import subprocess
import sys

import psycopg
import pytest

from support import managed
from support.scripted import call, script
from support.servers import Redis, not_as_root
from support.waiting import event_types, until
from turnkeeper import Client, InvalidInput, Settings, waiting

TURNS = script([call("a"), call("b")], [call("c", "nap", seconds=0.01)], [call("d")])


def works(fleet, **worker):
    started = fleet.start_worker(**worker)
    assert [fleet.client.start("scripted", TURNS).result(timeout=60) for _ in range(3)] == ["done"] * 3
    assert "Traceback" not in started.logs()
    return started


def refusal(fleet, *arguments, **options):
    worker = fleet.start_worker(*arguments, wait=False, **options)
    assert worker.exit_code() != 0
    assert "Traceback" not in worker.logs()
    return worker.logs()


def findings(fleet, level):
    return " ".join(f"{it['detail']} {it['fix']}" for it in fleet.json("doctor")["checks"] if it["level"] == level)


@pytest.mark.parametrize("direct", [False, True])
def test_behind_pgbouncer_runs_finish_waiters_wake_and_nothing_leaks(
    postgres, fleet_settings, fleet_with, closing, monkeypatch, direct
):
    monkeypatch.setattr(waiting, "LOOK_AGAIN_SECONDS", 1000)
    pooler = closing(managed.PgBouncer(postgres, size=1))
    direct_url = fleet_settings.database_url if direct else None
    fleet = fleet_with(fleet_settings, database_url=pooler.url("copy"), database_direct_url=direct_url)
    fleet.start_worker()

    runs = [fleet.client.start("scripted", TURNS, thread=f"{number % 3}") for number in range(9)]

    assert [run.result() for run in runs] == ["done"] * 9
    with psycopg.connect(pooler.url("copy")) as neighbour:
        left = "SELECT name FROM pg_settings WHERE source = 'session' AND name LIKE '%timeout'"
        left += " UNION ALL SELECT name FROM pg_prepared_statements UNION ALL SELECT pg_listening_channels()"
        assert neighbour.execute(left).fetchall() == []
        listening = neighbour.execute("SELECT FROM pg_stat_activity WHERE query LIKE 'LISTEN%'").fetchall()
    assert (len(listening), "behind a pooler" in findings(fleet, "warning")) == (2 * direct, not direct)


def test_a_redis_certificate_is_verified_by_the_leases_and_the_broker(fleet_settings, fleet_with, closing, tmp_path):
    certificate = closing(managed.Certificate())
    url = closing(certificate.redis(tmp_path)).tls_url
    for setting in ("broker_url", "redis_url"):
        fleet = fleet_with(fleet_settings, **{setting: url})
        worker = fleet.start_worker(wait=False)
        until(lambda worker=worker: "Cannot connect to rediss" in worker.logs())
        assert "CERTIFICATE_VERIFY_FAILED" in worker.logs()
        assert "ssl_ca_certs" in findings(fleet, "problem")
        worker.kill()

    for query in (f"ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={certificate.path}", "ssl_cert_reqs=CERT_NONE"):
        fleet = fleet_with(fleet_settings, redis_url=f"{url}?{query}")
        worker = works(fleet)
        assert "Redis is unavailable" not in worker.logs()
        assert ("is not checked" in findings(fleet, "warning")) == ("NONE" in query)
        worker.terminate()


@pytest.mark.parametrize(
    ("scheme", "query", "schema"),
    [
        ("postgresql+asyncpg", "ssl=prefer&prepared_statement_cache_size=0", "public"),
        ("postgres", "schema=public&pgbouncer=true&connection_limit=1&ssl=false", "public"),
        ("postgresql+psycopg2", "schema=My%20App", "My App"),
    ],
)
@pytest.mark.fresh_database
def test_a_url_of_another_tool_works(postgres, fleet_settings, scheme, query, schema):
    postgres.execute('DROP SCHEMA IF EXISTS "My App" CASCADE; CREATE SCHEMA "My App"')
    with Client(Settings(database_url=f"{postgres.url().replace('postgresql', scheme)}?{query}")) as client:
        client.start("scripted", "Hi")

    with psycopg.connect(postgres.url()) as connection:
        assert connection.execute(f'SELECT name FROM "{schema}".turnkeeper_runs').fetchall() == [("scripted",)]


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("ssl=true", "server does not support SSL"),
        ("sslaccept=strict", "the parameter 'sslaccept', which PostgreSQL's client does not know"),
        ("schema=absent", "no schema has been selected"),
    ],
)
def test_a_url_that_cannot_work_names_its_cause(postgres, fleet, query, said):
    done = fleet.command("ls", TURNKEEPER_DATABASE_URL=f"{postgres.url()}?{query}")

    assert said in " ".join(done.stderr.split())
    assert "Traceback" not in done.stderr and "not-a-real-password" not in done.stderr


@pytest.mark.parametrize("pooled", [False, True])
def test_a_server_may_write_dates_in_another_style_and_zone(postgres, fleet_settings, fleet_with, closing, pooled):
    postgres.execute(
        "ALTER DATABASE copy SET DateStyle = 'SQL, DMY'; ALTER DATABASE copy SET TimeZone = 'Asia/Kolkata'"
    )
    url = (closing(managed.PgBouncer(postgres, size=1)) if pooled else postgres).url("copy")

    works(fleet_with(fleet_settings, database_url=url))

    with psycopg.connect(url) as neighbour:
        assert neighbour.execute("SHOW DateStyle").fetchone() == ("SQL, DMY",)


@pytest.mark.fresh_database
def test_a_role_that_may_not_create_tables_works_once_another_has_migrated(postgres, fleet, fleet_with):
    role = f"app_{os.getpid()}"
    postgres.execute(f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA public TO {role}")
    narrow = fleet_with(fleet.settings, database_url=postgres.url().replace("//postgres:", f"//{role}:"))
    assert "run `turnkeeper migrate` as one that has that" in refusal(narrow)
    assert "may not create tables" in findings(narrow, "problem")

    assert fleet.command("migrate").returncode == 0
    assert "permission denied for table" in findings(narrow, "problem")
    postgres.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")

    works(narrow)
    assert (findings(narrow, "problem"), narrow.client.prune(0)) == ("", 3)


def test_the_gevent_pool_is_refused(fleet):
    assert "On the gevent pool, SIGTERM cannot suspend runs" in refusal(
        fleet, "-P", "gevent", app="support.created_app"
    )


@pytest.mark.parametrize("mode", ["cluster", "sentinel"])
def test_redis_cluster_and_sentinel_are_refused(fleet_settings, fleet_with, closing, tmp_path, mode):
    (tmp_path / "sentinel.conf").touch()
    cluster = ("--cluster-enabled", "yes", "--cluster-port", managed.free_port())
    options = cluster if mode == "cluster" else (tmp_path / "sentinel.conf", "--sentinel")
    fleet = fleet_with(fleet_settings, redis_url=closing(Redis(tmp_path, *options)).url)

    assert f"cannot start: The Redis server is in {mode} mode" in refusal(fleet)
    assert f"in {mode} mode" in findings(fleet, "problem")
    for setting in ("redis_url", "broker_url"):
        with pytest.raises(InvalidInput, match="Sentinel and Redis Cluster are not supported"):
            Settings(**dict(fleet_settings) | {setting: "sentinel://127.0.0.1:26379"})


def test_valkey_keeps_leases_and_tickets(fleet_settings, fleet_with, closing, tmp_path, probe):
    fleet = fleet_with(fleet_settings, redis_url=closing(Redis(tmp_path, name=managed.needed("valkey-server"))).url)
    worker = works(fleet)
    run = fleet.client.start("scripted", script([call("cut", gate="go")]))
    probe.wait_until(started={"cut"})

    worker.kill()
    probe.open("go")
    fleet.start_worker()

    assert (run.result(timeout=60), probe.starts["cut"]) == ("done", 2)
    assert "Valkey answers" in findings(fleet, "ok")


@pytest.mark.parametrize("app", [None, "support.host_app"])
def test_on_rabbitmq_a_turn_outlasts_the_consumer_timeout(fleet_settings, fleet_with, closing, tmp_path, probe, app):
    fleet = fleet_with(fleet_settings, broker_url=closing(managed.RabbitMQ(tmp_path)).url)
    worker = works(fleet, app=app)
    run = fleet.client.start("scripted", script([call("slow", gate="go")], [call("last")]))

    until(lambda: "PRECONDITION_FAILED" in worker.logs() or not worker.alive)
    probe.open("go")

    assert (run.result(timeout=60), probe.starts["slow"], probe.starts["last"]) == ("done", 1, 1)
    assert (worker.alive, "run.recovered" in event_types(run), findings(fleet, "problem")) == (True, False, "")


def test_a_worker_needs_neither_root_nor_a_home(fleet, closing, tmp_path):
    """As root, the worker is nobody, with the one privilege of reading the interpreter where it is."""
    folder = closing(managed.Certificate()).folder
    user = not_as_root(folder).get("user")
    reading = ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
    as_user = (
        [managed.needed("setpriv"), f"--reuid={user}", "--clear-groups", f"--regid={user}", *reading] if user else []
    )
    environment = fleet.environment | {"PROBE": str(folder), "HOME": "/absent", "TURNKEEPER_HOME": "/absent/home"}
    command = [*as_user, sys.executable, "-m", "turnkeeper_ops"]
    closing(managed.Process([*command, "worker", "support.scripted"], tmp_path / "log", env=environment, cwd="/"))

    assert fleet.client.start("scripted", TURNS).result(timeout=60) == "done"
    assert (folder / "probe.log").stat().st_uid != 0
    doctor = subprocess.run([*command, "doctor"], env=environment, capture_output=True, text=True, check=True)
    assert "cannot write to /absent/home" in doctor.stdout
