"""An earlier commit's workers. Their schema is its own, so its own client starts the runs, in another process."""

from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import asdict
from pathlib import Path

import hosts
import release
import scripted
import servers
from contestants import Contestant, Verbs, turnkeeper
from turnkeeper import AsyncClient


@asynccontextmanager
async def serve(_url: str) -> AsyncIterator[Verbs]:
    async def run(prompt: str) -> str:
        return await client.result((await client.start(scripted.NAME, prompt, deps=asdict(scripted.DEPS))).id)

    async with AsyncClient() as client:
        await client.list()  # Creates the schema.
        yield {"run": run}


@asynccontextmanager
async def enter(folder: Path, workers: int, arguments: Sequence[str] = ()) -> AsyncIterator[Contestant]:
    programs = release.programs()
    with servers.postgres() as database, servers.redis(folder) as broker, ExitStack() as stack:
        # Not the caller's PYTHONPATH, which could hold today's source.
        environment = servers.environment_of(folder, database, broker) | {"PYTHONPATH": str(servers.BENCH)}
        python, words = str(programs / "python"), (str(programs / "turnkeeper"), "worker", turnkeeper.SOURCE)
        async with hosts.start(folder, "turnkeeper_released", "", 1, python, environment) as client:
            processes = {
                f"worker {number + 1}": stack.enter_context(servers.program(folder, environment, *words, *arguments))
                for number in range(workers)
            }
            yield Contestant(client.run, processes | {"postgres": database.pid, "redis": broker.pid})
