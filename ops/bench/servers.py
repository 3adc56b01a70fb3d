"""The processes that contestants need. Servers are the test suite's: on loopback, and PostgreSQL with fsync on."""

import os
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

sys.path.append(str(Path(__file__).parents[2] / "tests"))

from scripted import URL_VARIABLE
from support.processes import BIN, Process
from support.servers import Postgres, Redis
from turnkeeper import Client, Settings

BENCH = Path(__file__).parent

_SIZE = "SELECT coalesce(sum(pg_total_relation_size(relid)), 0)::bigint FROM pg_stat_user_tables"


@dataclass(frozen=True)
class Server:
    url: str
    pid: int


@dataclass(frozen=True)
class Database(Server):
    log: Path

    def query(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else []

    def settle(self) -> None:
        """After filling it. The server would do both within minutes, and they are a cost of the filling."""
        self.query("VACUUM ANALYZE")
        self.query("CHECKPOINT")

    def growth_from_now(self, *, vacuum: bool = False) -> Callable[[], int]:
        """Empty tables are not to be vacuumed, since that would mislead the planner."""
        empty = self._size(vacuum=vacuum)
        return lambda: self._size(vacuum=True) - empty

    def _size(self, *, vacuum: bool) -> int:
        """Tables, their indexes and their TOAST."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            if vacuum:
                connection.execute("VACUUM FULL")
            [(size,)] = connection.execute(_SIZE)
        return size


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="turnkeeper-bench-") as name:
        yield Path(name)


@contextmanager
def postgres() -> Iterator[Database]:
    server = Postgres()
    try:
        database = Database(server.new_database(), server.popen.pid, server.log)
        for setting in ("fsync", "synchronous_commit"):
            if database.query(f"SHOW {setting}") != [("on",)]:
                raise RuntimeError(f"PostgreSQL's {setting} is not on, so its commits would not be durable.")
        yield database
    finally:
        server.teardown()


@contextmanager
def redis(folder: Path) -> Iterator[Server]:
    server = Redis(folder)
    try:
        yield Server(server.url, server.popen.pid)
    finally:
        server.teardown()


@contextmanager
def program(folder: Path, environment: Mapping[str, str], name: str, *arguments: str, **options: Any) -> Iterator[int]:
    """Run a program of this Python environment, or one at a full path, and give its id. A failure shows its log."""
    process = Process(
        [BIN / name, *arguments], folder / f"{Path(name).name}.log", env=environment, cwd=folder, **options
    )
    try:
        yield process.popen.pid
    except Exception:
        print(process.logs(), file=sys.stderr)
        raise
    finally:
        process.teardown()


@contextmanager
def provider() -> Iterator[None]:
    """The scripted model's server. This process, and those that it starts, find its address in the environment."""
    with scratch() as folder, socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        words = ("python", str(BENCH / "provider.py"), str(listener.fileno()))
        with program(folder, os.environ, *words, pass_fds=[listener.fileno()]):
            os.environ[URL_VARIABLE] = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            listener.close()
            yield


@dataclass(frozen=True)
class Fleet:
    folder: Path
    database: Database
    redis: Server
    client: Client
    environment: dict[str, str]
    settings: Settings

    def worker(self, *arguments: str, **variables: str) -> AbstractContextManager[int]:
        return program(self.folder, self.environment | variables, "turnkeeper", "worker", *arguments)


@contextmanager
def fleet(folder: Path) -> Iterator[Fleet]:
    """Turnkeeper's servers, with default settings."""
    with postgres() as database, redis(folder) as broker:
        settings = Settings(database_url=database.url, redis_url=broker.url, home=str(folder / "home"))
        with Client(settings) as client:
            client.list()  # Creates the schema, whose empty tables must not count as growth.
            yield Fleet(folder, database, broker, client, environment_of(folder, database, broker), settings)


def environment_of(folder: Path, database: Database, broker: Server) -> dict[str, str]:
    return os.environ | {
        "TURNKEEPER_DATABASE_URL": database.url,
        "TURNKEEPER_REDIS_URL": broker.url,
        "TURNKEEPER_HOME": str(folder / "home"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(BENCH), os.environ.get("PYTHONPATH")])),
    }
