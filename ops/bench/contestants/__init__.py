"""One module a contestant. Its `enter(folder, workers)` starts it, and a peer's `serve(url)` is one of its workers."""

import importlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import release
import servers
from script import Piece, Script

TITLES = {
    "turnkeeper": "Turnkeeper",
    "turnkeeper_full": "Turnkeeper, full",
    "turnkeeper_api": "Turnkeeper",
    "turnkeeper_steps": "Turnkeeper",
    "turnkeeper_sdk": "Turnkeeper, Agents SDK",
    "turnkeeper_langgraph": "Turnkeeper, LangGraph",
    "turnkeeper_loop": "Turnkeeper, workflow",
    "turnkeeper_released": f"Turnkeeper at {release.COMMIT}",
    "dbos": "DBOS",
    "dbos_queue": "DBOS, queued",
    "dbos_steps": "DBOS",
    "dbos_sdk": "DBOS, Agents SDK",
    "dbos_loop": "DBOS, workflow",
    "absurd": "Absurd",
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
    stream: Callable[[Script], Awaitable[list[Piece]]] | None = None


@asynccontextmanager
async def enter(name: str, workers: int = 1, **options: Any) -> AsyncIterator[Contestant]:
    with servers.scratch() as folder:
        async with importlib.import_module(f"contestants.{name}").enter(folder, workers, **options) as contestant:
            yield contestant


@asynccontextmanager
async def enter_all(names: Sequence[str], workers: int = 1) -> AsyncIterator[dict[str, Contestant]]:
    async with AsyncExitStack() as stack:
        yield {name: await stack.enter_async_context(enter(name, workers)) for name in names}
