import json

import httpx2
import psutil
import pytest
from celery import Celery

from support.processes import free_port
from support.scripted import call, script
from support.waiting import event_types, until

PASSWORD = "not-the-real-one"


class Flower:
    def __init__(self, fleet, **environment):
        port = free_port()
        self.process = fleet.spawn(
            "turnkeeper", "flower", "--port", port, FLOWER_BASIC_AUTH="ada:secret", **environment
        )
        self.http = httpx2.Client(base_url=f"http://127.0.0.1:{port}", auth=("ada", "secret"), trust_env=False)
        until(lambda: "Visit me" in self.process.logs(), "Flower to listen")
        self._broker = (fleet.environment | environment)["TURNKEEPER_REDIS_URL"]

    def ask_for_events(self):
        """As Flower does by itself every five seconds."""
        with Celery(broker=self._broker, set_as_current=False) as app:
            until(lambda: app.control.enable_events(reply=True, limit=1))
        until(lambda: self.http.get("/workers?json=1").json()["data"], "Flower to hear the worker")

    def turns(self, search, state=None):
        tasks = self.http.get("/api/tasks", params={"search": search}).json().values()
        return [task for task in tasks if state in (None, task["state"])]

    def revoke(self, task_id, **options):
        self.http.post(f"/api/task/revoke/{task_id}", data=options).raise_for_status()


def test_flower_finds_turns_by_run_and_by_agent_and_shows_no_password(fleet, redis):
    redis.client.config_set("requirepass", PASSWORD)
    guarded = {"TURNKEEPER_REDIS_URL": redis.url.replace("//", f"//:{PASSWORD}@")}
    worker = fleet.start_worker("--log-level", "info", **guarded)
    flower = Flower(fleet, **guarded)
    until(lambda: "enabled by remote" in worker.logs(), "Flower to ask for events")
    fleet.client.start("scripted", script()).result(timeout=60)
    run = fleet.client.start("scripted", script([call("confidential")], [call("b")]))

    until(lambda: len(flower.turns(f"name:turnkeeper.turn {run.id}", "SUCCESS")) == 3)
    assert sorted(task["result"] for task in flower.turns(run.id)) == ["'complete'", "'continue'", "'continue'"]
    assert len(flower.turns("kwargs:name=scripted")) == 4 and not flower.turns("kwargs:name=other")
    [name] = until(lambda: flower.http.get("/api/workers?refresh=1").json())
    pages = [
        flower.http.get(path).raise_for_status().text
        for path in ("/broker", f"/worker/{name}", "/api/workers", "/api/tasks")
    ]
    process = psutil.Process(flower.process.popen.pid)
    seen = " ".join(
        [*pages, flower.process.logs(), *(word for each in (process, *process.children()) for word in each.cmdline())]
    )
    assert PASSWORD not in seen and "confidential" not in seen
    assert {each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
    assert flower.http.get("/tasks", auth=("ada", "guess")).status_code == 401
    flower.process.kill("SIGTERM")
    assert flower.process.wait() == 0


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_revoking_or_terminating_a_turn_strands_and_repeats_nothing(fleet, redis, probe, pool):
    worker, flower = fleet.start_worker("--pool", pool, "--concurrency", "1", "--log-level", "info"), Flower(fleet)
    flower.ask_for_events()
    running = fleet.client.start("scripted", script([call("a", "charge", gate="go")]))
    probe.wait_until(started="a")
    queued = fleet.client.start("scripted", script([call("b")]))
    [started] = until(lambda: flower.turns(running.id, "STARTED"))
    ticket = json.loads(until(lambda: redis.client.lindex("turnkeeper.agent.scripted", 0)))["headers"]["id"]

    flower.revoke(ticket)
    flower.revoke(started["uuid"], terminate=True)
    flower.revoke(started["uuid"], terminate=True, signal="SIGKILL")
    until(lambda: worker.logs().count(f"To stop this one: turnkeeper cancel {running.id}") == 2)
    probe.open("go")

    assert running.result(timeout=60) == queued.result(timeout=60) == "done"
    assert probe.starts == {"a": 1, "b": 1} and "run.recovered" not in event_types(running)
    until(lambda: len(flower.turns(running.id, "SUCCESS")) == 2)
    assert [task["uuid"] for task in flower.turns("state:REVOKED")] == [ticket]
    assert "Traceback" not in worker.logs()


@pytest.mark.parametrize(
    ("environment", "complaint"),
    [
        ({}, "Set FLOWER_BASIC_AUTH=user:password, or leave out --host"),
        ({"FLOWER_BASIC_AUTH": "admin:"}, "a login with no password"),
        ({"TURNKEEPER_REDIS_URL": ""}, "embedded mode has none"),
    ],
)
def test_flower_refuses_to_start_unsafely(fleet, environment, complaint):
    refused = fleet.command("flower", "--host", "0.0.0.0", "--port", free_port(), **environment)

    assert refused.returncode == 2 and complaint in refused.stderr


def test_a_port_that_is_taken_is_named(fleet, redis):
    refused = fleet.command("flower", "--port", redis.port)

    assert refused.returncode == 2 and f"port {redis.port}: Address already in use" in refused.stderr
