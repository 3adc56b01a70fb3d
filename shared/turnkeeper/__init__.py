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
    ThreadBusy,
    TurnkeeperError,
    WrongStatus,
)
from turnkeeper.exports import on_demand

if TYPE_CHECKING:
    from turnkeeper.async_client import AsyncClient
    from turnkeeper.budget import Budget
    from turnkeeper.chat.chat import Chat
    from turnkeeper.client import Client
    from turnkeeper.handles import AsyncRun, Run
    from turnkeeper.model import (
        Event,
        Limit,
        PendingMessage,
        Request,
        RunError,
        RunInfo,
        Status,
        ThreadInfo,
        Usage,
        UsageRow,
    )
    from turnkeeper.settings import Settings
else:
    __getattr__ = on_demand(
        __name__,
        {
            "async_client": "AsyncClient",
            "budget": "Budget",
            "chat.chat": "Chat",
            "client": "Client",
            "handles": "AsyncRun Run",
            "model": "Event Limit PendingMessage Request RunError RunInfo Status ThreadInfo Usage UsageRow",
            "settings": "Settings",
        },
    )

__all__ = [
    "AsyncClient",
    "AsyncRun",
    "Budget",
    "Chat",
    "Client",
    "Event",
    "InvalidInput",
    "KeyConflict",
    "Limit",
    "PendingMessage",
    "Request",
    "ResultTimeout",
    "Run",
    "RunBlocked",
    "RunCancelled",
    "RunError",
    "RunFailed",
    "RunInfo",
    "RunNotFound",
    "SchemaMismatch",
    "Settings",
    "Status",
    "StoreUnavailable",
    "ThreadBusy",
    "ThreadInfo",
    "TurnkeeperError",
    "Usage",
    "UsageRow",
    "WrongStatus",
]
