"""Pydantic AI alone, which stores nothing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import hosts
from contestants import Contestant, Verbs
from scripted.pydantic_agent import agent, ask


@asynccontextmanager
async def serve(_url: str) -> AsyncIterator[Verbs]:
    yield {"run": partial(ask, agent)}


@asynccontextmanager
async def enter(folder: Path, workers: int) -> AsyncIterator[Contestant]:
    async with hosts.start(folder, "plain", "", workers) as started:
        yield Contestant(started.run, started.processes)
