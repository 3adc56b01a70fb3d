import json
import os
import re
import shlex
import time
from pathlib import Path

import psutil
import yaml

from support.deployment import DEPLOY, PASSWORDS, compose, dockerfile, pod, unit
from support.processes import ROOT
from support.telemetry import scrape
from support.waiting import event_types, until

[CONTAINER] = pod()["containers"]
READY, ALIVE = (CONTAINER[name]["exec"]["command"] for name in ("readinessProbe", "livenessProbe"))
POD_ENVIRONMENT = {each["name"]: each["value"] for each in CONTAINER["env"]}
UNIT_ENVIRONMENT = dict(line.split("=", 1) for line in unit("Environment"))


def secret(fleet):
    return {name: value for name, value in fleet.environment.items() if name.endswith("_URL") and "TURNKEEPER" in name}


def test_a_pod_is_ready_once_it_can_work_and_stays_alive_through_an_outage(machine, fleet, redis, postgres):
    redis.stop("SIGKILL")
    heartbeat = machine.folder / "pod-turnkeeper-heartbeat"
    heartbeat.touch()  # The last container's.
    worker = machine.start("pod", CONTAINER["args"], POD_ENVIRONMENT | secret(fleet))
    until(lambda: worker.logs().count("Cannot connect") >= 2, "the worker to have tried for a while")
    assert (machine.passes(worker, READY), machine.passes(worker, ALIVE)) == (False, True)

    redis.start()
    machine.wait_until_passes(worker, READY)
    run = fleet.client.start("auditor", "Audit examples/plans")
    until(lambda: run.refresh().turns)
    redis.stop("SIGKILL")
    postgres.crash()
    until(lambda: "Runs are delayed. The database" in worker.logs() or "Waiting for the database" in worker.logs())
    worker.kill("SIGSTOP")
    children = psutil.Process(worker.popen.pid).children()
    for each in children:  # tini gives its child a process group of its own.
        each.suspend()
    os.utime(heartbeat, (time.time() - 600,) * 2)
    assert not machine.passes(worker, ALIVE)
    for each in children:
        each.resume()
    worker.kill("SIGCONT")

    machine.wait_until_passes(worker, ALIVE)


def test_a_heartbeat_file_that_cannot_be_written_stops_the_start(embedded):
    refused = embedded.command("worker", "support.scripted", TURNKEEPER_HEARTBEAT_FILE=str(embedded.folder / "no/file"))

    assert refused.returncode == 1 and "No such file or directory. Set TURNKEEPER_HEARTBEAT_FILE" in refused.stderr


def test_the_systemd_units_command_drains_on_sigterm(machine, fleet):
    program, *arguments = shlex.split(unit("ExecStart")[0])
    worker = machine.start("unit", [Path(program).name, *arguments], UNIT_ENVIRONMENT | secret(fleet), in_image=False)
    run = fleet.client.start("auditor", "Audit examples/plans")
    until(lambda: run.refresh().status == "running")

    worker.kill("SIGTERM")

    assert worker.wait() == 0 and event_types(run)[-2:] == ["turn.finished", "run.suspended"]
    assert unit("KillMode") == ["process"]


def test_each_grace_period_outlasts_the_drain():
    services = compose(**PASSWORDS)
    periods = [
        *(
            (services[name]["stop_grace_period"].removesuffix("s"), services[name]["environment"])
            for name in ("worker", "jobs")
        ),
        (pod()["terminationGracePeriodSeconds"], POD_ENVIRONMENT),
        (unit("TimeoutStopSec")[0], UNIT_ENVIRONMENT),
    ]

    assert all(int(grace) >= int(environment["TURNKEEPER_SHUTDOWN_SECONDS"]) + 20 for grace, environment in periods)
    assert json.loads(dockerfile("CMD")[0]) == CONTAINER["args"] == services["worker"]["command"]


def test_the_alerts_and_the_docs_name_the_metrics_that_exist(client, stepper):
    stepper.dispatch()
    served = {"turnkeeper_" + re.sub("_(bucket|count|sum)$", "", name) for name, *_ in scrape(client._database)}
    [group] = yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"]

    assert {name for rule in group["rules"] for name in re.findall(r"turnkeeper_\w+", rule["expr"])} < served
    assert set(re.findall(r"^\| `(turnkeeper_\w+)", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE)) == served
