"""Puts runs through a contestant, checks each answer, and says what they cost."""

import asyncio
import os
import time

from contestants import Contestant
from meter import Meter
from patience import LONGEST_SECONDS
from script import Piece, Script

Figures = dict[str, float]

SHORT = Script(10)
IN_FLIGHT = 8
"""Runs at once for each worker."""
STEPS_IN_FLIGHT = 16
WORKERS = min(len(os.sched_getaffinity(0)), 4)
"""One for each core. More than four would pass PostgreSQL's default of 100 connections."""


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


async def read_stream(contestant: Contestant, script: Script) -> list[Piece]:
    pieces = await asyncio.wait_for(contestant.stream(script), LONGEST_SECONDS)
    script.check_stream(pieces)
    return pieces


async def warm_up(contestant: Contestant, in_flight: int = IN_FLIGHT, seconds: float = 2) -> None:
    """Gets late imports, connections and prepared statements out of the way."""
    await drive(contestant, Script(3), in_flight)
    await drive(contestant, Script(3), in_flight, seconds / 2)


async def cost(contestant: Contestant, script: Script, in_flight: int = 1, seconds: float = 0) -> Figures:
    with Meter(contestant.processes) as meter:
        turns = await drive(contestant, script, in_flight, seconds)
    figures = {"turns": turns, "turns_a_second": turns / meter.elapsed, "cores_busy": meter.total / meter.elapsed}
    return figures | meter.milliseconds_each(turns)


async def run_ms(contestant: Contestant, script: Script) -> float:
    began = time.monotonic()
    await drive(contestant, script)
    return (time.monotonic() - began) * 1000


async def idle_ms(contestant: Contestant, seconds: float) -> float:
    """CPU a second, of its workers and servers."""
    with Meter(contestant.processes) as meter:
        await asyncio.sleep(seconds)
    return (meter.total - meter.spent["driver"]) * 1000 / meter.elapsed
