"""What an application imports to start and steer runs. Whatever is not exported here is private."""

from typing import TYPE_CHECKING

from turnkeeper.errors import (
    InvalidInput,
    KeyConflict,
    ResultTimeout,
    RunBlocked,
    RunCancelled,
    RunFailed,
    RunNotFound,
    SchemaMismatch,
    StoreUnavailable,
    TurnkeeperError,
    WrongStatus,
)
from turnkeeper.exports import on_demand

if TYPE_CHECKING:
    from turnkeeper.async_client import AsyncClient
    from turnkeeper.client import Client
    from turnkeeper.handles import AsyncRun, Run
    from turnkeeper.model import Event, RunInfo, Status
    from turnkeeper.settings import Settings
else:
    __getattr__ = on_demand(
        __name__,
        {
            "async_client": "AsyncClient",
            "client": "Client",
            "handles": "AsyncRun Run",
            "model": "Event RunInfo Status",
            "settings": "Settings",
        },
    )

__all__ = [
    "AsyncClient",
    "AsyncRun",
    "Client",
    "Event",
    "InvalidInput",
    "KeyConflict",
    "ResultTimeout",
    "Run",
    "RunBlocked",
    "RunCancelled",
    "RunFailed",
    "RunInfo",
    "RunNotFound",
    "SchemaMismatch",
    "Settings",
    "Status",
    "StoreUnavailable",
    "TurnkeeperError",
    "WrongStatus",
]
