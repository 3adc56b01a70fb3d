"""Reads the CPU time of chosen processes."""

import time
from collections.abc import Mapping
from typing import Self

import psutil


class Meter:
    """The seconds that pass within its block, and the CPU seconds that each process spends in them."""

    def __init__(self, processes: Mapping[str, int]) -> None:
        self._processes = processes

    def __enter__(self) -> Self:
        self._before, self._began = cpu_seconds(self._processes), time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        self.elapsed = time.monotonic() - self._began
        self.spent = {name: now - self._before[name] for name, now in cpu_seconds(self._processes).items()}
        self.total = sum(self.spent.values())

    def milliseconds_each(self, count: int) -> dict[str, float]:
        by_process = {f"{name} ms": each * 1000 / count for name, each in self.spent.items()}
        return {"processes_ms": self.total * 1000 / count} | by_process


def cpu_seconds(processes: Mapping[str, int]) -> dict[str, float]:
    """User and system time so far: of this process as "driver", and of each other one with its descendants."""
    return {"driver": time.process_time()} | {name: _of_tree(psutil.Process(pid)) for name, pid in processes.items()}


def _of_tree(root: psutil.Process) -> float:
    """On Linux, the time of a child that has exited, such as a PostgreSQL backend, moves to its parent's account."""
    while True:
        tree = {root, *root.children(recursive=True)}
        try:
            seconds = sum(map(_of_process, tree))
        except psutil.NoSuchProcess as gone:
            if gone.pid == root.pid:
                raise
            continue
        # A child that was reaped between two of these reads could have been counted twice.
        if all(process.is_running() for process in tree):
            return seconds


def _of_process(process: psutil.Process) -> float:
    times = process.cpu_times()
    try:
        # Linux's id for a process's CPU clock. /proc rounds to 10 ms, which is too coarse for an idle fleet.
        own = time.clock_gettime(~process.pid << 3 | 2)
    except OSError:
        own = times.user + times.system
    return own + times.children_user + times.children_system
