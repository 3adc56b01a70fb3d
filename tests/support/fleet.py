"""Real workers and commands on one store."""

import json
import os
import subprocess

from pytest_celery import CeleryTestWorker

from support.processes import BIN, ROOT, Process
from support.waiting import until
from support.warm_start import Fork, can_fork
from turnkeeper import Client
from turnkeeper.store.fleet import workers

LEASE = 2
PASSED_ON = ("database_url", "database_direct_url", "redis_url", "broker_url", "encryption_keys", "blob_url")
FORKED = ("turnkeeper", "celery", "pytest")


class Worker(CeleryTestWorker):
    @property
    def pid(self):
        return self.container.popen.pid

    @property
    def alive(self):
        return self.container.status == "running"

    def exit_code(self):
        return self.container.wait()

    def terminate(self):
        """Send SIGTERM, and wait until the worker has taken it."""
        self.kill("SIGTERM")
        until(lambda: "Warm shutdown" in self.logs(), "the warm shutdown")


class Fleet:
    """Unless it is `cold`, the programs in FORKED start as forks that have their imports behind them."""

    def __init__(self, settings, folder, cold=True):
        self.cold = cold
        self.settings, self.folder, self.processes = settings, folder, []
        self.client = Client(settings)
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("TURNKEEPER_")}
        self.environment |= {"PYTHONPATH": str(ROOT / "tests"), "TURNKEEPER_LEASE_SECONDS": str(LEASE)}
        self.environment["TURNKEEPER_HOME"] = str(settings.home)
        for name in PASSED_ON:
            if value := getattr(settings, name):
                self.environment[f"TURNKEEPER_{name.upper()}"] = getattr(value, "get_secret_value", value.__str__)()

    def spawn(self, program, *arguments, stdout=None, stdin=subprocess.DEVNULL, **environment):
        log = self.folder / f"{program}-{len(self.processes)}.log"
        options = {"env": self.environment | environment, "cwd": self.folder, "stdin": stdin}
        options |= {"stdout": stdout} if stdout else {}
        launch = self._launcher(program, options["env"])
        self.processes.append(Process([BIN / program, *arguments], log, launch, **options))
        return self.processes[-1]

    def start_worker(self, *arguments, source="support.scripted", app=None, wait=True, **environment):
        command = ("celery", "-A", app, "worker") if app else ("turnkeeper", "worker", *filter(None, [source]))
        worker = Worker(self.spawn(*command, *arguments, **environment), app=None)
        if wait:
            self.wait_for(worker)
        return worker

    def wait_for(self, worker):
        def announced():
            assert worker.alive, worker.logs()
            with self.client._database.connect() as connection:
                return any(f":{worker.pid}:" in each.id for each in workers.alive(connection))

        until(announced, "the worker to start")

    def command(self, *arguments, input=None, **environment):
        options = {"env": self.environment | environment, "cwd": self.folder, "text": True}
        options |= dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        launch = self._launcher("turnkeeper", options["env"])
        with launch([BIN / "turnkeeper", *map(str, arguments)], **options) as process:
            try:
                output = process.communicate(input or "", timeout=90)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, *output)

    def json(self, *arguments):
        return json.loads(self.command(*arguments, "--json").stdout)

    def close(self):
        for process in self.processes:
            process.teardown()
            print(f"--- {process.name}\n{process.logs()[-6000:]}")
        self.client.close()

    def _launcher(self, program, environment):
        forked = not self.cold and program in FORKED and can_fork(environment)
        return Fork if forked else subprocess.Popen
