"""What one worker needs for many runs that all wait on their model at once, today and at an earlier commit."""

import asyncio
import re
import time
from collections import Counter
from pathlib import Path

import psutil

import contestants
import load
import servers
from measures import Plan, Trials, interleaved
from patience import until
from script import Script

ROUNDS = 1
CONTESTANTS = ("turnkeeper", "turnkeeper_released")

# Started all at once, they would measure how the threads fight for the CPU.
_WAVE = 25


async def trials(plan: Plan) -> Trials:
    for name in interleaved(plan.names, plan.rounds):
        yield name, await _trial(name, plan.sizes.crowd)


async def _trial(name: str, runs: int) -> load.Figures:
    with servers.scratch() as folder:
        script = Script(2, str(folder), held=True, first=2)

        async def run_all() -> float:
            began = time.time()
            async with asyncio.TaskGroup() as group:
                for started in range(_WAVE, runs + 1, _WAVE):
                    group.create_task(load.drive(contestant, script, _WAVE))
                    await until(lambda started=started: len(script.notes()) >= started, "runs to reach their model")
                script.release(2)
            if len(notes := script.notes()) != runs:
                raise RuntimeError(f"{runs} runs made {len(notes)} last requests, so some were not in flight at once.")
            return notes[-1].at - began

        async with contestants.enter(name, arguments=("--concurrency", str(runs))) as contestant:
            await load.warm_up(contestant, 1)
            worker, database = (psutil.Process(contestant.processes[each]) for each in ("worker 1", "postgres"))
            [port] = [each.laddr.port for each in database.net_connections("tcp4") if each.status == psutil.CONN_LISTEN]
            peaks: Counter[str] = Counter()
            running = asyncio.create_task(run_all())
            while not running.done():
                await asyncio.wait([running], timeout=1)
                peaks |= _footprint(worker, port)
        return {**peaks, "seconds_to_fill": running.result()}


def _footprint(worker: psutil.Process, port: int) -> Counter[str]:
    tree = [worker, *worker.children(recursive=True)]
    return Counter(
        processes=len(tree),
        threads=sum(process.num_threads() for process in tree),
        peak_mb=sum(_peak_bytes(process.pid) for process in tree) / 1e6,
        connections=sum(each.raddr[1:] == (port,) for process in tree for each in process.net_connections("tcp4")),
    )


def _peak_bytes(pid: int) -> int:
    """The kernel's own record of the most that was ever resident, so no peak falls between two looks."""
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0
