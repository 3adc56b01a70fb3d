"""The servers, repositories and workers of one soak."""

import contextlib
import json
import os
import subprocess
import threading

import psutil
import psycopg

from support.fleet import Fleet
from support.probe import Probe
from support.repos import Repo
from support.servers import Postgres, Redis
from support.waiting import until
from turnkeeper import Settings

STEADY = "steady"
"""The worker that gets no signal, so that its memory can be followed from start to end."""
MORTAL = ("one", "two", "three")
_DRAIN_SECONDS = 30


class Rig:
    def __init__(self, folder, mutant, stack):
        """All that it starts is ended by `stack`."""
        self.folder, self.log, self.workers = folder, Probe(folder), {}
        self.postgres = Postgres()
        stack.callback(self.postgres.teardown)
        self.redis = Redis(folder)
        stack.callback(self.redis.teardown)
        self.repos = [Repo(folder, name) for name in ("left", "right")]
        settings = Settings(database_url=self.postgres.url(), redis_url=self.redis.url, broker_url=None, home=folder)
        self._fleet = Fleet(settings, folder, cold=False)
        self._fleet.environment |= {
            "PROBE": str(folder),
            "SOAK_WITHOUT": mutant or "",
            "SOAK_REPOS": json.dumps([repo.url for repo in self.repos]),
            "TURNKEEPER_GRACE_SECONDS": "0.5",
            "TURNKEEPER_SHUTDOWN_SECONDS": str(_DRAIN_SECONDS),
            "GIT_CONFIG_GLOBAL": os.devnull,
        }
        self.client = self._fleet.client
        self._spawning, self._asking, self._connection = threading.Lock(), threading.Lock(), None
        stack.callback(self._close)

        self.client.list()  # It makes the schema.
        for name in (STEADY, *MORTAL):
            self._spawn(name)
        for name in self.workers:
            self._await_announcement(name)

    def query(self, statement, *values):
        """Raises `psycopg.OperationalError` while the database is away."""
        with self._asking:
            if self._connection is None or self._connection.closed:
                self._connection = psycopg.connect(self.postgres.url(), autocommit=True, application_name="soak")
            return self._connection.execute(statement, values or None).fetchall()

    def finds(self, statement, *values):
        with contextlib.suppress(psycopg.OperationalError):
            return self.query(statement, *values)
        return []

    def pid(self, name):
        return self.workers[name].popen.pid

    def replace(self, name):
        self._spawn(name)
        self._await_announcement(name)

    def await_exit(self, name, expected):
        worker = self.workers[name]
        try:
            code = worker.popen.wait(_DRAIN_SECONDS + 30)
        except subprocess.TimeoutExpired:
            code = "nothing: it outstayed its time to drain"
            worker.kill()
        self.log.note("exit", name, worker=self.pid(name), code=code, expected=expected)

    def stop_workers(self):
        for worker in self.workers.values():
            if worker.status == "running":
                worker.kill("SIGTERM")
        for name in self.workers:
            self.await_exit(name, 0)

    def descendants(self):
        """What the workers have started and is still alive, however it was detached: it has inherited PROBE."""
        everything = psutil.process_iter(["environ", "cmdline"])
        mark = str(self.folder)
        return [each for each in everything if (each.info["environ"] or {}).get("PROBE") == mark]

    def _spawn(self, name):
        """Each name is a host, so a worker's replacement adopts its commands and workspaces."""
        with self._spawning:
            home = str(self.folder / f"home-{name}")
            self.workers[name] = self._fleet.spawn("turnkeeper", "worker", "bench.soak.worker", TURNKEEPER_HOME=home)

    def _await_announcement(self, name):
        def announced():
            assert self.workers[name].status == "running", self.workers[name].logs()
            return self.finds("SELECT 1 FROM turnkeeper_workers WHERE id LIKE %s", f"%:{self.pid(name)}:%")

        until(announced, f"the worker {name} to start", pause=0.1)

    def _close(self):
        for worker in self.workers.values():
            worker.teardown()
        for each in self.descendants():
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        self.client.close()
        if self._connection:
            self._connection.close()
