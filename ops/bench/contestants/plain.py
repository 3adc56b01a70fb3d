"""Pydantic AI alone, which stores nothing. A streamed run is read in its own process."""

import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import hosts
from contestants import Contestant, Verbs
from script import Piece, Script
from scripted import DEPS
from scripted.pydantic_agent import agent, ask


async def _read_stream(prompt: str) -> str:
    async with agent.run_stream(prompt, deps=DEPS) as result:
        return json.dumps([(time.time(), text) async for text in result.stream_text(delta=True, debounce_by=None)])


@asynccontextmanager
async def serve(_url: str) -> AsyncIterator[Verbs]:
    yield {"run": partial(ask, agent), "stream": _read_stream}


@asynccontextmanager
async def enter(folder: Path, workers: int) -> AsyncIterator[Contestant]:
    async def stream(script: Script) -> list[Piece]:
        return [Piece(*each) for each in json.loads(await started.call("stream", script.prompt))]

    async with hosts.start(folder, "plain", "", workers) as started:
        yield Contestant(started.run, started.processes, stream=stream)
