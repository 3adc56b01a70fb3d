"""File locks that git's processes share with the turn that starts them."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from turnkeeper_workers.coding.host import Host

_JOB_PATIENCE = 120


@contextmanager
def holding(path: Path, patience: float) -> Iterator[int]:
    """After `patience`, the holder is taken for a daemon that a crashed turn's git has spawned, and is passed over."""
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + patience
    while True:
        with path.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    path.unlink(missing_ok=True)
                time.sleep(0.01)
                continue
            if not os.fstat(file.fileno()).st_nlink:
                continue  # Its last holder has removed it.
            try:
                yield file.fileno()
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # Also for whatever has inherited it.
            return


@contextmanager
def of_job(host: Host, job_id: str) -> Iterator[int]:
    path = host.home / "locks" / job_id
    with holding(path, _JOB_PATIENCE) as lock:
        yield lock
        if not (host.workspaces / job_id).exists():
            path.unlink(missing_ok=True)
