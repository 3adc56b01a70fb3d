"""What one worker needs for many runs that all wait on their model at once."""

import asyncio
import re
import time
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import psutil

import load
import scripted
import servers
from contestants import turnkeeper
from measures import Plan, Trials
from patience import until
from script import Script
from sizes import Sizes

ROUNDS = 1
CONTESTANTS = ("turnkeeper",)


async def trials(plan: Plan) -> Trials:
    for _ in range(plan.rounds):
        yield "turnkeeper", await _trial(plan.sizes)


async def _trial(sizes: Sizes) -> load.Figures:
    with servers.scratch() as folder, servers.fleet(folder) as fleet:
        # Held as well, or on a slow machine the first would be answered before the last had asked.
        script = Script(2, str(folder), wait=sizes.crowd_wait, held=True, first=2)

        def start_all() -> list[str]:
            return [fleet.client.start(scripted.NAME, script.prompt, deps=scripted.DEPS).id for _ in range(sizes.crowd)]

        async def run_all() -> float:
            began, runs = time.time(), await asyncio.to_thread(start_all)
            await until(lambda: len(script.notes()) >= sizes.crowd, "every run to be with its model", 180, pause=0.25)
            script.release(2)
            for run in runs:
                script.check(await asyncio.to_thread(fleet.client.result, run, 120))
            return script.notes()[-1].at - began

        async with turnkeeper.on(fleet, 1, "--concurrency", str(sizes.crowd)) as contestant:
            worker, port = psutil.Process(contestant.processes["worker 1"]), urlsplit(fleet.database.url).port
            peaks: Counter[str] = Counter()
            running = asyncio.create_task(run_all())
            while not running.done():
                await asyncio.wait([running], timeout=0.2)
                peaks |= _footprint(worker, port)
        return {**peaks, "at_once": len(script.notes()), "seconds_to_fill": running.result()}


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
