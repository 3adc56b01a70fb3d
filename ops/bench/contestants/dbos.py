"""Pydantic AI's DBOS integration on PostgreSQL. The driver awaits each workflow itself, so DBOS pays for no queue."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dbos import DBOS
from pydantic_ai import UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability

import servers
from contestants import Contestant
from scripted import build_agent, fetch

# The capability makes steps of model requests, but leaves function tools to their author.
agent = build_agent(DBOS.step()(fetch), [DBOSDurability()])


@DBOS.workflow()
async def run(turns: int) -> str:
    return (await agent.run(str(turns), usage_limits=UsageLimits(request_limit=None))).output


@contextmanager
def enter(_folder: Path) -> Iterator[Contestant]:
    with servers.postgres() as database:
        DBOS(config={"name": "bench", "system_database_url": database.url, "log_level": "WARNING"})
        DBOS.launch()
        try:
            yield Contestant(run, {"postgres": database.pid}, database.growth_from_now())
        finally:
            DBOS.destroy()
