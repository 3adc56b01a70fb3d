"""A fleet of `turnkeeper worker` processes, with their default settings. The driver is only a client."""

from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import psutil

import scripted
import servers
from contestants import Contestant
from patience import until
from script import Script
from turnkeeper import AsyncClient

SOURCE = "scripted.pydantic_agent:agent"

_ANNOUNCED = "SELECT count(*) FROM turnkeeper_workers WHERE started_at >= %s"


def start_options(script: Script, **others: Any) -> dict[str, Any]:
    # A graph counts two turns for each of the script's, and a parent one for each child.
    return {"deps": scripted.DEPS, "max_turns": 2 * script.turns + script.children} | others


@asynccontextmanager
async def on(
    fleet: servers.Fleet,
    workers: int = 1,
    *arguments: str,
    source: str = SOURCE,
    deps: scripted.Deps | None = scripted.DEPS,
) -> AsyncIterator[Contestant]:
    """Its `run` also takes another agent's name, and further options of `start`."""

    async def run(script: Script, name: str = scripted.NAME, **options: Any) -> Any:
        started = await client.start(name, script.prompt, **start_options(script, deps=deps, **options))
        return await client.result(started.id)

    def all_announced() -> bool:
        if any(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE for pid in pids.values()):
            raise RuntimeError("A worker exited as it started.")
        return fleet.database.query(_ANNOUNCED, since) == [(workers,)]

    with ExitStack() as stack:
        [(since,)] = fleet.database.query("SELECT now()")
        pids = {f"worker {n + 1}": stack.enter_context(fleet.worker(source, *arguments)) for n in range(workers)}
        await until(all_announced, "the workers to start", 120, pause=0.2)
        async with AsyncClient(fleet.settings) as client:
            processes = pids | {"postgres": fleet.database.pid, "redis": fleet.redis.pid}
            yield Contestant(run, processes, fleet.database.growth_from_now)


@asynccontextmanager
async def enter(
    folder: Path,
    workers: int,
    arguments: Sequence[str] = (),
    source: str = SOURCE,
    deps: scripted.Deps | None = scripted.DEPS,
) -> AsyncIterator[Contestant]:
    with servers.fleet(folder) as fleet:
        async with on(fleet, workers, *arguments, source=source, deps=deps) as contestant:
            yield contestant
