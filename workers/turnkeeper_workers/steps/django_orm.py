"""Closes Django's connections after each piece of a user's code, as Celery does after each task.

Django has a connection for each thread, and never replaces one that the database has dropped.
"""

from __future__ import annotations

import asyncio
import contextvars
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_holders: set[asyncio.Task[None]] = set()


def is_in_use() -> bool:
    return "django.db" in sys.modules and bool(sys.modules["django.conf"].settings.configured)


def close_connections() -> None:
    """Those of this thread."""
    if is_in_use():
        from django.core.cache import close_caches
        from django.db import connections

        connections.close_all()
        close_caches()


@asynccontextmanager
async def own_connections() -> AsyncIterator[None]:
    """Give the async ORM a thread of its own here, as Django does for each request. Otherwise all runs share one.

    Another task holds that thread, so that a query which hangs cannot hold up the end of the block.
    """
    if not is_in_use():
        yield
        return
    opened, is_over = asyncio.Future[contextvars.Context](), asyncio.Event()
    _holders.add(holder := asyncio.create_task(_hold(opened, is_over), context=contextvars.Context()))
    holder.add_done_callback(_holders.remove)
    try:
        for variable, value in (await asyncio.shield(opened)).items():
            variable.set(value)
        yield
    finally:
        is_over.set()


async def _hold(opened: asyncio.Future[contextvars.Context], is_over: asyncio.Event) -> None:
    from asgiref.sync import ThreadSensitiveContext, sync_to_async

    async with ThreadSensitiveContext():
        opened.set_result(contextvars.copy_context())
        await is_over.wait()
        await sync_to_async(close_connections)()
