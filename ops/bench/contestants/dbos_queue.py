"""DBOS with each run on a queue, which is how it spreads work over a fleet. It runs only when asked for."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from dbos import DBOS

from contestants import Verbs, dbos, on_postgres


async def run(prompt: str) -> str:
    handle = await DBOS.enqueue_workflow_async("runs", dbos.run, prompt)
    return await handle.get_result()


@asynccontextmanager
async def serve(url: str) -> AsyncIterator[Verbs]:
    async with dbos.serve(url):
        await asyncio.to_thread(DBOS.register_queue, "runs")
        yield {"run": run}


enter = partial(on_postgres.enter, "dbos_queue")
