"""PostgreSQL and Redis on loopback. `ops/test` puts their programs on the PATH."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import redis

from support.processes import Process, free_port
from support.waiting import until


def program(name):
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    assert found, f"{name} is not installed. Run the tests with ops/test, which installs it."
    return found


def not_as_root(folder):
    """The options that start a program in this folder, which it then owns. PostgreSQL and PgBouncer refuse root."""
    if os.geteuid() != 0:
        return {"cwd": folder}
    nobody = pwd.getpwnam("nobody")
    for path in (folder, *folder.iterdir()):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Server(Process):
    def start(self):
        super().start()
        until(self._answers, f"{self.name} to answer")

    def stop(self, signal):
        self.kill(signal)
        self.wait()

    def revive(self):
        if self.status != "running":
            self.start()

    def _answers(self):
        assert self.status == "running", self.logs()
        try:
            self.ping()
        except (psycopg.OperationalError, redis.ConnectionError, OSError):
            return False
        return True


class Postgres(Server):
    def __init__(self, *settings):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="turnkeeper-pg-")), free_port()
        options = not_as_root(self.folder)
        data = self.folder / "data"
        create = [program("initdb"), "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(create, check=True, capture_output=True, **options)
        command = [program("postgres"), "-D", data, "-p", self.port, "-h", "127.0.0.1", "-k", ""]
        command += [f"--{each}" for each in settings]
        super().__init__(command, self.folder / "postgres.log", **options)

    def url(self, database="postgres"):
        return f"postgresql://postgres:not-a-real-password@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def ping(self):
        self.execute("SELECT 1")

    def new_database(self):
        """An empty one. Emptying is quicker than making another, and leaves a restart less to recover."""
        self.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'turnkeeper';"
            "DROP SCHEMA public CASCADE; CREATE SCHEMA public"
        )
        return self.url()

    def copy_database(self, template):
        self.execute("DROP DATABASE IF EXISTS copy WITH (FORCE)")
        # From version 15, the default is to copy through the log, which takes longer and which a restart replays.
        strategy = "STRATEGY file_copy" if int((self.folder / "data/PG_VERSION").read_text()) >= 15 else ""
        self.execute(f"CREATE DATABASE copy TEMPLATE {template} {strategy}")
        return self.url("copy")

    def crash(self):
        self.stop("SIGQUIT")  # An immediate shutdown: the next start has to recover from the log.

    def teardown(self):
        if self.status == "running":
            self.crash()
        shutil.rmtree(self.folder)


class Redis(Server):
    def __init__(self, folder, *options, name="redis-server"):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, retry=None)
        self.celeryconfig = {"url": self.url, "host_url": self.url}
        command = [program(name), *options, "--port", self.port, "--bind", "127.0.0.1", "--save", "", "--dir", folder]
        super().__init__(command, folder / f"redis-{self.port}.log")

    def ping(self):
        self.client.ping()
