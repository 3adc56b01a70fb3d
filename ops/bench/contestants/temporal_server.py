"""Temporal's development server, on loopback and on a SQLite file that is synced at each commit."""

import os
import shutil
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

import servers
from patience import until
from support.processes import free_port


@dataclass(frozen=True)
class Temporal(servers.Server):
    file: Path

    def growth_from_now(self, *, vacuum: bool = True) -> Callable[[], int]:
        """Both sizes are of a vacuumed copy, which leaves the server's own file as it is."""
        before = self._size()
        return lambda: self._size() - before

    def _size(self) -> int:
        copy = self.file.with_suffix(".copy")
        copy.unlink(missing_ok=True)
        with closing(sqlite3.connect(self.file, timeout=30)) as connection:
            connection.execute("VACUUM INTO ?", [str(copy)])
        return copy.stat().st_size


@asynccontextmanager
async def start(folder: Path) -> AsyncIterator[Temporal]:
    if not (program := shutil.which("temporal")):
        raise RuntimeError("temporal is not on the PATH. Install it, or micromamba so that ops/bench/run can.")
    port, file = free_port(), folder / "temporal.db"
    words = [
        *("server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port), "--db-filename", str(file)),
        *("--sqlite-pragma", "journal_mode=wal", "--sqlite-pragma", "synchronous=full", "--log-level", "error"),
        # It would ask its makers' server for the newest version.
        *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
    ]
    with servers.program(folder, os.environ, program, *words) as pid:
        await until(lambda: f":{port}" in (folder / "temporal.log").read_text(), "Temporal to start", 60)
        yield Temporal(f"127.0.0.1:{port}", pid, file)
