"""Puts runs through a contestant, checks each answer, and says what a turn cost."""

import asyncio
import time

from contestants import Contestant
from meter import cpu_seconds
from patience import LONGEST_SECONDS
from script import Script

Figures = dict[str, float]

SHORT = Script(10)
IN_FLIGHT = 8
"""Runs at once for each worker."""


async def drive(contestant: Contestant, script: Script, in_flight: int = 1, seconds: float = 0) -> int:
    """Keep so many runs in flight, and start no more once the time is up. Returns the number of turns."""
    deadline = time.monotonic() + seconds

    async def one_after_another() -> int:
        runs = 0
        while not runs or time.monotonic() < deadline:
            script.check(await asyncio.wait_for(contestant.run(script), LONGEST_SECONDS))
            runs += 1
        return runs

    return script.turns * sum(await asyncio.gather(*(one_after_another() for _ in range(in_flight))))


async def warm_up(contestant: Contestant, in_flight: int = IN_FLIGHT, seconds: float = 2) -> None:
    """Gets late imports, connections and prepared statements out of the way."""
    await drive(contestant, Script(3), in_flight, seconds)


async def cost(contestant: Contestant, script: Script, in_flight: int = 1, seconds: float = 0) -> Figures:
    before = cpu_seconds(contestant.processes)
    began = time.monotonic()
    turns = await drive(contestant, script, in_flight, seconds)
    elapsed = time.monotonic() - began
    spent = {name: after - before[name] for name, after in cpu_seconds(contestant.processes).items()}
    return {
        "turns": turns,
        "turns_a_second": turns / elapsed,
        "cores_busy": sum(spent.values()) / elapsed,
        "processes_ms": sum(spent.values()) * 1000 / turns,
    } | {f"{name} ms": each * 1000 / turns for name, each in spent.items()}
