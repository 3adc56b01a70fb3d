"""A workflow of plain steps on Absurd, with its makers' SDK and the schema that their `absurdctl` holds.

An app has one connection and waits for a whole batch, so the process has many apps that take one task at a time.
"""

import asyncio
import subprocess
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from absurd_sdk import AsyncAbsurd, AsyncTaskContext

from contestants import Verbs, on_postgres
from load import STEPS_IN_FLIGHT
from scripted.steps import read_pages
from support.processes import BIN

# Fewer than the runs in flight, so that an app finds a task without waiting for its next poll.
_APPS = STEPS_IN_FLIGHT // 2


@asynccontextmanager
async def serve(url: str) -> AsyncIterator[Verbs]:
    returned: dict[str, asyncio.Event] = {}

    async def task(prompt: str, context: AsyncTaskContext) -> str:
        try:
            return await read_pages(lambda name, function, it: context.step(name, partial(function, it)), prompt)
        finally:
            returned.setdefault(str(context.task_id), asyncio.Event()).set()

    async def run(prompt: str) -> str:
        task_id = str((await client.spawn("steps", prompt, queue="default"))["task_id"])
        # Its polls for a result come up to a second apart, which would count as time spent on steps.
        await returned.setdefault(task_id, asyncio.Event()).wait()
        del returned[task_id]
        return (await client.await_task_result(task_id)).result

    subprocess.run([BIN / "absurdctl", "init", "--database", url], check=True)
    async with AsyncExitStack() as stack:
        client, *apps = (AsyncAbsurd(url) for _ in range(1 + _APPS))
        stack.push_async_callback(client.close)
        await client.create_queue()
        for number, app in enumerate(apps):
            app.register_task(name="steps")(task)
            stack.push_async_callback(app.close)
            stack.callback(asyncio.create_task(app.start_worker(f"app {number}")).cancel)
        yield {"run": run}


enter = partial(on_postgres.enter, "absurd")
