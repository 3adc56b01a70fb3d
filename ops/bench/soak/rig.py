"""The servers, repositories and workers of one soak."""

import base64
import contextlib
import json
import os
import subprocess
import threading

import psutil
import psycopg

from support.fleet import Fleet
from support.managed import PgBouncer
from support.probe import Probe
from support.proxy import Proxy
from support.repos import Repo
from support.servers import Postgres, Redis
from support.waiting import until
from turnkeeper import Settings

from .decrypting import decrypted

STEADY = "steady"
"""The worker that gets no signal, so that its memory can be followed from start to end."""
PROXIED, POOLED, POLLING = MORTAL = ("proxied", "pooled", "polling")
SOURCE = "bench.soak.worker.app"
_DRAIN_SECONDS = 30
_REQUESTS = "SELECT id::text, waiting_for FROM turnkeeper_runs WHERE status IN ('waiting', 'blocked')"


class Rig:
    def __init__(self, folder, options, stack):
        """All that it starts is ended by `stack`."""
        self.folder, self.log, self.workers = folder, Probe(folder), {}
        self._start_servers(stack)
        self.repos = [Repo(folder, name) for name in ("left", "right")]
        self._key = base64.urlsafe_b64encode(os.urandom(32)).decode()
        servers = {"database_url": self.postgres.url(), "redis_url": self.redis.url, "broker_url": None}
        keys = self._key + ",none" * bool(options.upgrade_from)
        self.fleet = Fleet(Settings(**servers, encryption_keys=keys, home=folder), folder, cold=False)
        self.fleet.environment |= {
            "PROBE": str(folder),
            "SOAK_WITHOUT": " ".join(options.without),
            "SOAK_AGENTS": " ".join(options.agents),
            "SOAK_REPOS": json.dumps([repo.url for repo in self.repos]),
            "TURNKEEPER_GRACE_SECONDS": "0.5",
            "TURNKEEPER_SHUTDOWN_SECONDS": str(_DRAIN_SECONDS),
            "GIT_CONFIG_GLOBAL": os.devnull,
        }
        self.client = self.fleet.client
        self._spawning, self._asking, self._connection = threading.Lock(), threading.Lock(), None
        stack.callback(self._close)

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

    def read(self, stored, *place):
        return decrypted(self._key, stored, *place)

    def open_requests(self):
        return [each for run_id, stored in self.query(_REQUESTS) for each in self.read(stored, "waiting_for", run_id)]

    def pid(self, name):
        return self.workers[name].popen.pid

    def home(self, name):
        """Each name is a host, so a worker's replacement adopts its commands and workspaces."""
        return {"TURNKEEPER_HOME": str(self.folder / f"home-{name}")}

    def start_workers(self, names=(STEADY, *MORTAL), spawn=None):
        for name in names:
            with self._spawning:
                self.workers[name] = (spawn or self._spawn)(name)
        for name in names:
            self._await_announcement(name)

    def await_exit(self, name, expected):
        worker = self.workers[name]
        try:
            code = worker.popen.wait(_DRAIN_SECONDS + 30)
        except subprocess.TimeoutExpired:
            code = "nothing: it outstayed its time to drain"
            worker.kill()
        self.log.note("exit", name, worker=self.pid(name), code=code, expected=expected)

    def stop_workers(self, killing=()):
        for name, worker in self.workers.items():
            if worker.status == "running":
                worker.kill("SIGKILL" if name in killing else "SIGTERM")
        for name in self.workers:
            self.await_exit(name, -9 if name in killing else 0)

    def descendants(self):
        """What the workers have started and is still alive, however it was detached: it has inherited PROBE."""
        everything = psutil.process_iter(["environ", "cmdline"])
        mark = str(self.folder)
        return [each for each in everything if (each.info["environ"] or {}).get("PROBE") == mark]

    def _start_servers(self, stack):
        self.postgres = Postgres("max_connections=70")
        stack.callback(self.postgres.teardown)
        self.redis = Redis(self.folder)
        stack.callback(self.redis.teardown)
        # By default it would leave a restarted PostgreSQL alone for 15 s, and its workers would miss much of the storm.
        self.pooler = PgBouncer(self.postgres, size=6, settings=["server_login_retry = 1"])
        stack.callback(self.pooler.teardown)
        self.proxies = [stack.enter_context(contextlib.closing(Proxy(it.port))) for it in (self.postgres, self.redis)]

    def _spawn(self, name):
        database, redis = (proxy.port for proxy in self.proxies)
        routes = {
            PROXIED: {
                "TURNKEEPER_DATABASE_URL": self.postgres.url().replace(f":{self.postgres.port}/", f":{database}/"),
                "TURNKEEPER_REDIS_URL": f"redis://127.0.0.1:{redis}/0",
            },
            POOLED: {
                "TURNKEEPER_DATABASE_URL": self.pooler.url(),
                "TURNKEEPER_DATABASE_DIRECT_URL": self.postgres.url(),
            },
            POLLING: {"TURNKEEPER_DATABASE_URL": self.pooler.url()},
        }
        return self.fleet.spawn("turnkeeper", "worker", SOURCE, **self.home(name), **routes.get(name, {}))

    def _await_announcement(self, name):
        def announced():
            assert self.workers[name].status == "running", self.workers[name].logs()
            return self.finds("SELECT 1 FROM turnkeeper_workers WHERE id LIKE %s", f"%:{self.pid(name)}:%")

        until(announced, f"the worker {name} to start", timeout=120, pause=0.1)

    def _close(self):
        for worker in self.workers.values():
            worker.teardown()
        for each in self.descendants():
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        self.fleet.client.close()
        if self._connection:
            self._connection.close()
