"""The routes that read and erase threads."""

from typing import Annotated

from fastapi import Query

from turnkeeper import starts
from turnkeeper.store.thread import reading
from turnkeeper_ops.web.api import guard, shapes
from turnkeeper_ops.web.api.reading import Cursor, PageSize
from turnkeeper_ops.web.caller import Admin, Reader

router = guard.router("Threads")

Tenant = Annotated[str | None, Query(description="Whose thread it is. By default, the token's tenant, or none.")]


@router.get("/threads")
def list_threads(
    caller: Reader, tenant: str | None = None, cursor: Cursor = None, limit: PageSize = 50
) -> shapes.ThreadPage:
    """Those with the newest message first."""
    before = caller.visible(cursor) if cursor else None
    found = caller.client.threads(tenant=caller.tenant(tenant), before=before, limit=limit + 1)
    return shapes.ThreadPage(items=found[:limit], next_cursor=found[limit - 1].last_run_id if found[limit:] else None)


@router.get("/threads/{thread:path}/messages")
def list_thread_messages(caller: Reader, thread: str, tenant: Tenant = None) -> shapes.Messages:
    """The transcript so far, as a run's. It is empty before the first message."""
    key = starts.thread_key(caller.tenant(tenant), thread)
    with caller.service.database.connect() as connection:
        return shapes.Messages(items=reading.thread_messages(connection, *key))


@router.delete("/threads/{thread:path}")
def erase_thread(caller: Admin, thread: str, tenant: Tenant = None) -> shapes.Deleted:
    """Delete a thread's runs, with their follow-ups and forks. None may be live."""
    return shapes.Deleted(runs=caller.client.erase_thread(thread, tenant=caller.tenant(tenant)))
