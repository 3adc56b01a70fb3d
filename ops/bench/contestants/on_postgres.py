"""Starts a peer that is a library over PostgreSQL."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import hosts
import servers
from contestants import Contestant


@asynccontextmanager
async def enter(name: str, folder: Path, workers: int) -> AsyncIterator[Contestant]:
    with servers.postgres() as database:
        async with hosts.start(folder, name, database.url, workers) as started:
            yield Contestant(started.run, started.processes | {"postgres": database.pid}, database.growth_from_now)
