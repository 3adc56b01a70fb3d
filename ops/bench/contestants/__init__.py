"""One module a contestant. Its `enter(folder, workers)` starts it, and a peer's `serve(url)` is one of its workers."""

import importlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import servers
from script import Script

TITLES = {
    "turnkeeper": "Turnkeeper",
    "turnkeeper_full": "Turnkeeper, full",
    "dbos": "DBOS",
    "dbos_queue": "DBOS, queued",
    "temporal": "Temporal",
    "langgraph": "LangGraph",
    "langgraph_delta": "LangGraph, delta",
    "plain": "plain Pydantic AI",
}

Verbs = dict[str, Callable[[str], Awaitable[str]]]


@dataclass(frozen=True)
class Contestant:
    run: Callable[[Script], Awaitable[str]]
    processes: dict[str, int]
    """The process id of each server and worker, by the name to report it under."""
    growth_from_now: Callable[..., Callable[[], int]] | None = None
    """Gives a function that says how many bytes its store has gained."""


@asynccontextmanager
async def enter(name: str, workers: int = 1) -> AsyncIterator[Contestant]:
    with servers.scratch() as folder:
        async with importlib.import_module(f"contestants.{name}").enter(folder, workers) as contestant:
            yield contestant
