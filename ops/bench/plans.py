"""Measures how the cost of a plan grows with its number of jobs: python ops/bench/plans.py [SIZE...]

Each job runs `true` in a workspace of its own, and needs two jobs of the layer of ten before it.
"""

import ctypes
import os
import sys
import tempfile
import time
from pathlib import Path

import servers
from meter import cpu_seconds
from support.repos import Repo, plan

_PR_SET_CHILD_SUBREAPER = 36
_LAYER = 10


def main() -> None:
    # Supervisors detach themselves. This makes them this process's, so that their CPU is counted.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    sizes = [int(word) for word in sys.argv[1:]] or [100, 1000]
    results = {size: _measure(size) for size in sizes}
    print("| jobs | CPU s | wall s | stored kB | CPU, to the first |\n|---|---|---|---|---|")
    for size, (cpu, wall, stored) in results.items():
        print(f"| {size} | {cpu:.1f} | {wall:.1f} | {stored / 1000:.0f} | {cpu / results[sizes[0]][0]:.1f} |")


def _measure(size: int) -> tuple[float, float, int]:
    with tempfile.TemporaryDirectory() as name, servers.fleet(folder := Path(name)) as fleet:
        repo = Repo(folder)
        with fleet.worker("--allow-repo", repo.url):
            fleet.client.start_plan(_plan(repo, _LAYER)).result(600)
            grown = fleet.database.growth_from_now(vacuum=True)
            before, began = cpu_seconds({"all": os.getpid()})["all"], time.monotonic()
            fleet.client.start_plan(_plan(repo, size)).result(3600)
            return cpu_seconds({"all": os.getpid()})["all"] - before, time.monotonic() - began, grown()


def _plan(repo: Repo, size: int) -> dict[str, object]:
    needs = {n: [f"j{m}" for m in (n - _LAYER, n - n % _LAYER - 1) if m >= 0] for n in range(size)}
    return plan(repo, jobs={f"j{n}": {"needs": needs[n], "stages": [{"run": "true"}]} for n in range(size)})


if __name__ == "__main__":
    main()
