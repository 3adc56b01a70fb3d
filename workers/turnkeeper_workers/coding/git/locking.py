"""File locks that last for as long as a turn, or a git command that it has started, lives."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from turnkeeper_workers.coding.host import Host


@contextmanager
def holding(path: Path) -> Iterator[int]:
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not os.fstat(file.fileno()).st_nlink:
                continue  # Its last holder has removed it.
            try:
                yield file.fileno()
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # Also for a process that was forked meanwhile.
            return


@contextmanager
def of_job(host: Host, job_id: str) -> Iterator[int]:
    path = host.home / "locks" / job_id
    with holding(path) as lock:
        yield lock
        if not (host.workspaces / job_id).exists():
            path.unlink(missing_ok=True)
