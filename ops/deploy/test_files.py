"""Each deployment file, judged by its own tool. `check` puts the tools on the PATH."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from support.deployment import DEPLOY, PASSWORDS, compose, dockerfile, unit
from support.processes import BIN, ROOT, Process, free_port
from support.scripted import agent, script
from support.waiting import until
from turnkeeper import Client, Settings
from turnkeeper_ops import metrics
from turnkeeper_workers.testing.stepper import Stepper


def run(*words, cwd=ROOT, check=True, input=None, **environment):
    options = {"cwd": cwd, "env": os.environ | environment, "input": input, "text": True, "capture_output": True}
    done = subprocess.run([*map(str, words)], **options)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def test_compose_reads_its_file_as_the_tests_do():
    command = ["docker-compose", "--env-file", os.devnull, "--profile", "jobs", "config", "--format", "json"]
    # It prints a file that it could read again, with each $ doubled.
    theirs = json.loads(run(*command, **PASSWORDS).stdout.replace("$$", "$"))["services"]

    def essence(services):
        return {
            name: (each["command"], each["environment"], each.get("healthcheck", {}).get("test"))
            for name, each in services.items()
        }

    assert essence(theirs) == essence(compose(**PASSWORDS))
    for name in PASSWORDS:
        assert f"{name} is missing a value" in run(*command, check=False, **PASSWORDS | {name: ""}).stderr


def test_hadolint_accepts_the_dockerfile():
    assert run("hadolint", "Dockerfile").stdout == ""


def test_the_images_install_works_on_what_dockerignore_lets_in(tmp_path):
    source, app, venv = tmp_path / "src", tmp_path / "app", tmp_path / "venv"
    source.mkdir()
    for name in [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")]:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    shutil.copytree(source / "examples", app / "examples")
    run(sys.executable, "-m", "venv", venv)
    path = f"{venv}/bin:{os.environ['PATH']}"

    run("sh", "-c", dockerfile("RUN")[-1], cwd=source, PATH=path)

    shutil.rmtree(source)
    audit = run("turnkeeper", "run", "examples/auditor.py", "Audit .", cwd=app, PATH=path, TURNKEEPER_HOME=str(app))
    assert audit.stdout.startswith("Audit of .")
    run("python", "-c", "import fastapi, flower, opentelemetry.sdk, turnkeeper_ops.metrics", cwd=app, PATH=path)


@pytest.fixture
def kubectl(tmp_path):
    """For a real API server on loopback, with no node."""
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    key, tokens = tmp_path / "key.pem", tmp_path / "tokens.csv"
    run("openssl", "genrsa", "-out", key, "2048")
    tokens.write_text("for-this-test,tester,1,system:masters\n")
    etcd = f"""etcd --data-dir {tmp_path}/etcd --listen-client-urls {store} --advertise-client-urls {store}
        --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"""
    api = f"""kube-apiserver --etcd-servers {store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1
        --endpoint-reconciler-type none --secure-port {port} --cert-dir {tmp_path} --token-auth-file {tokens}
        --service-account-key-file {key} --service-account-signing-key-file {key} --service-account-issuer test"""
    servers = [Process(line.split(), tmp_path / f"{line.split()[0]}.log") for line in (etcd, api)]
    options = f"""--kubeconfig {os.devnull} --server https://127.0.0.1:{port} --token for-this-test
        --certificate-authority {tmp_path}/apiserver.crt --cache-dir {tmp_path}/cache"""

    def kubectl(words, **more):
        return run("kubectl", *options.split(), *shlex.split(words), **more)

    def is_ready():
        assert all(each.ready() for each in servers), servers[1].logs()
        return kubectl("get namespace default", check=False).returncode == 0

    try:
        until(is_ready, "the API server", timeout=180)
        yield kubectl
    finally:
        for each in servers:
            each.teardown()


def test_kubernetes_accepts_the_manifest_as_restricted(kubectl):
    manifest = (DEPLOY / "kubernetes.yaml").read_text()
    apply = "apply --validate=strict --warnings-as-errors --filename -"
    kubectl("label namespace default pod-security.kubernetes.io/warn=restricted")

    assert kubectl(apply, input=manifest).stdout.count("created") == 2
    assert "PodSecurity" in kubectl(apply, input=manifest.replace("drop: [ALL]", "drop: []"), check=False).stderr


def test_systemd_accepts_the_unit(tmp_path):
    path = tmp_path / "turnkeeper-worker.service"
    path.write_text((DEPLOY / path.name).read_text().replace(unit("ExecStart")[0].split()[0], str(BIN / "turnkeeper")))

    assert path.name not in run("systemd-analyze", "verify", path).stderr


def test_promtool_accepts_the_alerts_and_a_scrape(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBE", str(tmp_path))
    settings = Settings(database_url=None, redis_url=None, home=tmp_path)
    with Client(settings) as client, closing(Stepper([agent], settings)) as stepper:
        client.start("scripted", script())
        stepper.run()
        stepper.engine.tally.flush_once(stepper.database)
        scrape = metrics.render(stepper.database)[0].decode()

    run("promtool", "check", "metrics", input=scrape)
    assert "6 rules found" in run("promtool", "check", "rules", "alerts.yaml", cwd=DEPLOY).stdout
    assert "SUCCESS" in run("promtool", "test", "rules", "alerts.test.yaml", cwd=DEPLOY).stdout
