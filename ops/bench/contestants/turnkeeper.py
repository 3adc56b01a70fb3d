"""A fleet of one `turnkeeper worker`, with its default settings. The driver is only a client."""

import asyncio
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import scripted
import servers
from contestants import Contestant
from turnkeeper import Client, Settings

_MOST_IN_FLIGHT = 1000
_TIMEOUT_SECONDS = 900


@contextmanager
def enter(folder: Path) -> Iterator[Contestant]:
    with ExitStack() as stack:
        database = stack.enter_context(servers.postgres())
        redis = stack.enter_context(servers.redis(folder))
        settings = {"database_url": database.url, "redis_url": redis.url, "home": str(folder)}
        client = stack.enter_context(Client(Settings(**settings)))
        client.list()  # Creates the schema, whose empty tables must not count as growth.

        environment = os.environ | {f"TURNKEEPER_{name.upper()}": value for name, value in settings.items()}
        worker = stack.enter_context(servers.program(folder, environment, "turnkeeper", "worker", scripted.__file__))
        waiters = stack.enter_context(ThreadPoolExecutor(_MOST_IN_FLIGHT))

        def start_and_wait(turns: int) -> str:
            return client.start(scripted.NAME, str(turns), max_turns=turns).result(_TIMEOUT_SECONDS)

        async def run(turns: int) -> str:
            return await asyncio.wrap_future(waiters.submit(start_and_wait, turns))

        yield Contestant(
            run, {"worker": worker, "postgres": database.pid, "redis": redis.pid}, database.growth_from_now()
        )
