"""Pydantic AI alone, which stores nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic_ai import UsageLimits

from contestants import Contestant
from scripted import agent


@contextmanager
def enter(_folder: Path) -> Iterator[Contestant]:
    async def run(turns: int) -> str:
        return (await agent.run(str(turns), usage_limits=UsageLimits(request_limit=None))).output

    yield Contestant(run)
