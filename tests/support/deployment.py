"""Reads the files that deploy a fleet, and runs their commands as local processes.

Only addresses and folders are changed: every host becomes loopback, every port a free one, and every folder the test's.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess

import psutil
import yaml

from support.fleet import Fleet
from support.processes import BIN, ROOT, Process, free_port
from support.servers import program
from support.waiting import until

DEPLOY = ROOT / "ops/deploy"
PASSWORDS = {"POSTGRES_PASSWORD": "for-postgres", "REDIS_PASSWORD": "for-redis", "FLOWER_PASSWORD": "for-flower"}


def dockerfile(word):
    """The arguments of each instruction of one kind."""
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [line.partition(" ")[2] for line in lines if line.startswith(f"{word} ")]


def image_environment():
    return dict(pair.split("=", 1) for line in dockerfile("ENV") for pair in shlex.split(line))


def compose(**variables):
    """The services, with the variables filled in. `ops/deploy/check` compares this with Compose's own reading."""

    def value(match):
        if match[0] == "$$":
            return "$"
        return variables[match[1]] if match[2] == "?" else variables.get(match[1], match[3])

    text = json.dumps(yaml.safe_load((ROOT / "compose.yaml").read_text())["services"])
    return json.loads(re.sub(r"\$\$|\$\{(\w+):([-?])([^}]*)\}", value, text))


def pod():
    return next(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))["spec"]["template"]["spec"]


def unit(key):
    lines = (DEPLOY / "turnkeeper-worker.service").read_text().splitlines()
    return [line.partition("=")[2] for line in lines if line.startswith(f"{key}=")]


class Machine:
    """Stands in for the container engine. Where tini is installed, it is the image's entry point here too."""

    def __init__(self, settings, folder, cold):
        self.fleet, self.folder = Fleet(settings, folder, cold), folder
        self.ports = {port: free_port() for port in (5432, 6379, 8000, 5555)}
        self.entrypoint = json.loads(dockerfile("ENTRYPOINT")[0]) if shutil.which("tini") else []
        inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        path = [BIN, os.environ["PATH"], os.path.dirname(program("pg_isready"))]  # noqa: PTH120
        self.fleet.environment = inherited | {"PATH": os.pathsep.join(map(str, path)), "TINI_SUBREAPER": "1"}
        (folder / "examples").symlink_to(ROOT / "examples")

    def local(self, text, name=""):
        text = re.sub(r"(?<=@)(postgres|redis)(?=:)|0\.0\.0\.0", "127.0.0.1", text)
        text = re.sub(r"\b(5432|6379|8000|5555)\b", lambda port: str(self.ports[int(port[0])]), text)
        return re.sub(r"^/(var/lib|tmp)/", f"{self.folder}/{name}-", text)

    def start(self, name, command, environment, *, in_image=True):
        own = (image_environment() if in_image else {}) | environment
        own = {key: self.local(value, name) for key, value in own.items()}
        words = [*(self.entrypoint if in_image else []), *(self.local(word, name) for word in command)]
        if words[0] == "turnkeeper":
            process = self.fleet.spawn(*words, **own)
        else:
            process = Process(words, self.folder / f"{name}.log", env=self.fleet.environment | own, cwd=self.folder)
            self.fleet.processes.append(process)
        process.environment = self.fleet.environment | own
        return process

    def up(self, name, service):
        """Start a service of compose.yaml, and wait for its health check."""
        process = self.start(name, service["command"], service["environment"], in_image="build" in service)
        if "healthcheck" in service:
            self.wait_until_healthy(process, service)
        return process

    def wait_until_healthy(self, process, service):
        form, *words = service["healthcheck"]["test"]
        self.wait_until_passes(process, ["sh", "-c", *words] if form == "CMD-SHELL" else words)

    def wait_until_passes(self, process, probe):
        def passes():
            assert process.status == "running", process.logs()
            if not (passed := self.passes(process, probe)):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.popen.wait(0.3)  # A probe is a process, and a hundred a second would starve the service.
            return passed

        until(passes, f"{process.name} to pass {probe}")

    def close(self):
        # tini gives its child a process group of its own, which a teardown would miss.
        for process in [each for each in self.fleet.processes if each.command[0] == "tini" and each.ready()]:
            for child in psutil.Process(process.popen.pid).children():
                child.kill()
        self.fleet.close()

    def passes(self, process, probe):
        words = [self.local(word) for word in probe]
        return subprocess.run(words, env=process.environment, capture_output=True).returncode == 0
