"""DBOS with each run on a queue, which is how it spreads work over a fleet."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dbos import DBOS

from contestants import Contestant, dbos


async def run(turns: int) -> str:
    handle = await DBOS.enqueue_workflow_async("runs", dbos.run, turns)
    return await handle.get_result()


@contextmanager
def enter(folder: Path) -> Iterator[Contestant]:
    with dbos.enter(folder) as direct:
        DBOS.register_queue("runs")
        yield replace(direct, run=run)
