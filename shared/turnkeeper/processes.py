"""Tells a process from a later one with the same pid."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TypedDict

import psutil

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Identity(TypedDict):
    host: str
    boot: str
    pid: int
    started: float
    """Seconds after the boot, which setting the clock does not change."""


def identify(host: str, pid: int) -> Identity:
    return {"host": host, "boot": _boot(), "pid": pid, "started": _started(psutil.Process(pid))}


def find(identity: Identity) -> psutil.Process | None:
    """The process, if it is alive on this machine."""
    with suppress(psutil.Error):
        process = psutil.Process(identity["pid"])
        same = is_from_here(identity) and abs(_started(process) - identity["started"]) < 0.005
        return process if same and process.status() != psutil.STATUS_ZOMBIE else None
    return None


def is_from_here(identity: Identity) -> bool:
    return identity["boot"] == _boot()


def _boot() -> str:
    return _BOOT_ID.read_text().strip() if psutil.LINUX else str(psutil.boot_time())


def _started(process: psutil.Process) -> float:
    return round(process.create_time() - psutil.boot_time(), 2)
