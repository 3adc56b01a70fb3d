"""DBOS on PostgreSQL. A worker awaits each workflow itself, so DBOS pays for no queue."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dbos import DBOS

from contestants import Verbs


@asynccontextmanager
async def serve(verbs: Verbs, url: str) -> AsyncIterator[Verbs]:
    DBOS(config={"name": "bench", "system_database_url": url, "executor_id": str(os.getpid()), "log_level": "WARNING"})
    DBOS.launch()
    try:
        yield verbs
    finally:
        DBOS.destroy()
