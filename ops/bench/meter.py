"""Reads the CPU time of chosen processes, so that the machine's other work is not counted."""

import time
from collections.abc import Mapping

import psutil


def cpu_seconds(processes: Mapping[str, int]) -> dict[str, float]:
    """User and system time so far: of this process as "driver", and of each other one with its descendants."""
    return {"driver": time.process_time()} | {name: _of_tree(psutil.Process(pid)) for name, pid in processes.items()}


def _of_tree(root: psutil.Process) -> float:
    """On Linux, the time of a child that has exited, such as a PostgreSQL backend, moves to its parent's account."""
    while True:
        tree = {root, *root.children(recursive=True)}
        try:
            times = [process.cpu_times() for process in tree]
        except psutil.NoSuchProcess as gone:
            if gone.pid == root.pid:
                raise
            continue
        # A child that was reaped between two of these reads could have been counted twice.
        if all(process.is_running() for process in tree):
            return sum(each.user + each.system + each.children_user + each.children_system for each in times)
