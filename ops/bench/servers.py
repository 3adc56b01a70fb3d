"""The processes that contestants need. Servers are the test suite's: on loopback, and PostgreSQL with fsync on."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

sys.path.append(str(Path(__file__).parents[2] / "tests"))

from support.processes import BIN, Process
from support.servers import Postgres, Redis

_SIZE = "SELECT coalesce(sum(pg_total_relation_size(relid)), 0)::bigint FROM pg_stat_user_tables"


@dataclass(frozen=True)
class Server:
    url: str
    pid: int


class Database(Server):
    def growth_from_now(self) -> Callable[[], int]:
        """Call it while the tables are empty. They are not vacuumed then, since that would mislead the planner."""
        empty = self._size(vacuum=False)
        return lambda: self._size(vacuum=True) - empty

    def _size(self, *, vacuum: bool) -> int:
        """Tables, their indexes and their TOAST."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            if vacuum:
                connection.execute("VACUUM FULL")
            [(size,)] = connection.execute(_SIZE)
        return size


@contextmanager
def postgres() -> Iterator[Database]:
    server = Postgres()
    try:
        yield Database(server.new_database(), server.popen.pid)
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
def program(folder: Path, environment: Mapping[str, str], name: str, *arguments: str) -> Iterator[int]:
    """Run a program of this Python environment, and give its process id. If the trial fails, show its log."""
    process = Process([BIN / name, *arguments], folder / f"{name}.log", env=environment, cwd=folder)
    try:
        yield process.popen.pid
    except BaseException:
        print(process.logs(), file=sys.stderr)
        raise
    finally:
        process.teardown()
