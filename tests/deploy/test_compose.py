import json
import signal
from pathlib import Path

import httpx2
import psutil
import pytest

from support.deployment import PASSWORDS, compose, dockerfile
from support.repos import MERGE, agent, gate, note, notes, plan, processes_of
from support.servers import Postgres
from support.waiting import event_types, until
from turnkeeper import Client, Settings

SERVICES = compose(**PASSWORDS)


@pytest.fixture(scope="module")
def composed_postgres():
    server = Postgres()
    server.stop("SIGINT")
    assert server.command[0].endswith(SERVICES["postgres"]["command"][0])
    server.command += SERVICES["postgres"]["command"][1:]
    server.start()
    server.execute("CREATE ROLE {POSTGRES_USER} LOGIN".format(**SERVICES["postgres"]["environment"]))
    yield server
    server.teardown()


@pytest.fixture
def client(machine, composed_postgres):
    """Of a fleet whose database, Redis and migration have come up as compose.yaml says."""
    server, user = composed_postgres, SERVICES["postgres"]["environment"]["POSTGRES_USER"]
    server.execute(f"DROP DATABASE IF EXISTS {user} WITH (FORCE)")
    server.execute(f"CREATE DATABASE {user} OWNER {user}")  # As the image does.
    machine.ports[5432], server.environment = server.port, machine.fleet.environment
    machine.wait_until_healthy(server, SERVICES["postgres"])
    machine.redis = machine.up("redis", SERVICES["redis"])
    assert machine.up("migrate", SERVICES["migrate"]).wait() == 0
    url = machine.local(SERVICES["api"]["environment"]["TURNKEEPER_DATABASE_URL"])
    with Client(Settings(database_url=url, home=machine.folder)) as client:
        yield client


def visit(machine, port, **options):
    return httpx2.Client(base_url=f"http://127.0.0.1:{machine.ports[port]}", trust_env=False, **options)


def test_a_run_outlives_the_stop_of_a_worker_and_flower_needs_its_password(machine, client):
    first, flower = machine.up("worker-1", SERVICES["worker"]), machine.up("flower", SERVICES["flower"])
    run = client.start("auditor", "Audit examples/plans")
    until(lambda: run.refresh().status == "running")

    first.kill("SIGTERM")
    machine.up("worker-2", SERVICES["worker"])

    assert first.wait() == 0
    assert run.result(timeout=60).startswith("Audit of examples/plans")
    assert "run.suspended" in event_types(run) and "run.recovered" not in event_types(run)
    with visit(machine, 5555) as web:
        assert web.get("/api/workers").status_code == 401
        assert until(lambda: web.get("/api/workers?refresh=1", auth=("admin", PASSWORDS["FLOWER_PASSWORD"])).json())
    assert not machine.passes(flower, ["sh", "-c", SERVICES["redis"]["healthcheck"]["test"][1]])
    shown = "".join(each.logs() for each in machine.fleet.processes) + str(SERVICES["redis"]["command"])
    assert not any(password in shown for password in PASSWORDS.values())


def test_the_api_serves_the_metrics_to_a_token(machine, client):
    api = machine.up("api", SERVICES["api"])
    made = machine.start(
        "token", ["turnkeeper", "token", "create", "prometheus", "--json"], SERVICES["api"]["environment"]
    )
    assert made.wait() == 0
    client.start("auditor", "Audit .")

    with visit(machine, 8000) as web:
        assert web.get("/metrics").status_code == 401
        text = web.get("/metrics", headers={"Authorization": f"Bearer {json.loads(made.logs())['token']}"}).text

    assert 'turnkeeper_ready_turns{queue="turnkeeper.agent.auditor"} 1.0' in text
    api.kill("SIGTERM")
    assert api.wait() in (0, -signal.SIGTERM, 128 + signal.SIGTERM)


def test_the_jobs_service_lands_a_job(machine, client, repo, probe):
    assert machine.up("jobs", {key: SERVICES["jobs"][key] for key in ("build", "command", "environment")}).wait() == 2
    worker = machine.up("jobs", compose(**PASSWORDS, REPO=repo.url)["jobs"])
    run = client.start_plan(plan(repo, agent(f"{note('begun')}; {gate('go')}; echo a > a"), MERGE))
    until(notes)
    running = processes_of(machine.folder)
    if machine.entrypoint:
        assert worker.popen.pid in {each.ppid() for each in running}

    probe.open("go")

    run.result(timeout=60)
    assert "a" in repo.files()
    [volume] = SERVICES["jobs"]["volumes"]
    assert Path(machine.local(volume.partition(":")[2], "jobs"), "home", "host").exists()
    if machine.entrypoint:
        until(lambda: not any(psutil.pid_exists(each.pid) for each in running), "init to reap the supervisor")


@pytest.mark.parametrize("missing", PASSWORDS)
def test_no_password_has_a_default(missing):
    with pytest.raises(KeyError, match=missing):
        compose(**{name: value for name, value in PASSWORDS.items() if name != missing})


def test_ports_are_on_loopback_and_the_image_has_no_root():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]

    assert len(ports) == 3 and all(port.startswith("127.0.0.1:") for port in ports)
    assert dockerfile("USER") == ["10001:10001"]
