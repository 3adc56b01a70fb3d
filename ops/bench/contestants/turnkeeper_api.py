"""Turnkeeper with `turnkeeper serve`, through which streamed runs are started and read."""

import json
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import api_reader
import servers
from contestants import Contestant, turnkeeper
from patience import until
from support.processes import BIN, free_port


@asynccontextmanager
async def enter(folder: Path, workers: int, source: str = turnkeeper.SOURCE) -> AsyncIterator[Contestant]:
    with servers.fleet(folder) as fleet:
        port = free_port()
        words = [BIN / "turnkeeper", "token", "create", "bench", "--scope", "read,start", "--json"]
        with servers.program(folder, fleet.environment, "turnkeeper", "serve", "--port", str(port)) as pid:
            made = subprocess.run(words, env=fleet.environment, cwd=folder, stdout=subprocess.PIPE, check=True)
            async with turnkeeper.on(fleet, workers, source=source) as contestant:
                await until(partial(_listens, port), "the API to start", 120)
                stream = partial(api_reader.stream, port, json.loads(made.stdout)["token"])
                yield replace(contestant, processes=contestant.processes | {"api": pid}, stream=stream)


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
