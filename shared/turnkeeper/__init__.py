"""What an application imports to start and steer runs. Whatever is not exported here is private."""

from turnkeeper.async_client import AsyncClient
from turnkeeper.client import Client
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
from turnkeeper.handles import AsyncRun, Run
from turnkeeper.model import Event, RunInfo, Status
from turnkeeper.settings import Settings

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
