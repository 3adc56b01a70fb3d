"""Turnkeeper with the agent as a LangGraph graph."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from contestants import Contestant, turnkeeper
from script import Script


@asynccontextmanager
async def enter(folder: Path, workers: int) -> AsyncIterator[Contestant]:
    async def run(script: Script) -> str:
        return (await contestant.run(script))["messages"][-1]["content"]

    async with turnkeeper.enter(folder, workers, source="scripted.langgraph_agent:agent") as contestant:
        yield replace(contestant, run=run)
