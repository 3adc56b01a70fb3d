"""An unrelated run's time and the idle CPU, beside many tenants that a limit holds and beside none.

Both fleets have a concurrency limit of 0 on the other agent. Each held tenant has one run of it.
"""

import asyncio
import time
from contextlib import AsyncExitStack
from statistics import median

import load
import scripted
import servers
from contestants import Contestant, turnkeeper
from measures import Plan, Trials, interleaved
from script import Script

ROUNDS = 5
CONTESTANTS = ("turnkeeper",)

_UNRELATED = Script(6)
_UNTOUCHED = "SELECT count(DISTINCT tenant) FROM turnkeeper_runs WHERE name = %s AND status = 'queued' AND step = 0"


async def trials(plan: Plan) -> Trials:
    tenants = plan.sizes.held_tenants
    async with AsyncExitStack() as stack:
        sides = {}
        for side, count in (("none", 0), ("held", tenants)):
            fleet = stack.enter_context(servers.fleet(stack.enter_context(servers.scratch())))
            await asyncio.to_thread(_hold, fleet, count)
            sides[side] = await stack.enter_async_context(turnkeeper.on(fleet, 1, "scripted.other:agent"))
            await load.warm_up(sides[side], 1)
        for number in range(plan.rounds):
            figures = {}
            for side in interleaved([*sides], 1, first=number):
                figures[f"run_ms_{side}"] = await _run_ms(sides[side], plan.sizes.seconds / 3)
            idle = await asyncio.gather(*(load.idle_ms(each, plan.sizes.idle_seconds) for each in sides.values()))
            if fleet.database.query(_UNTOUCHED, scripted.OTHER) != [(tenants,)]:
                raise RuntimeError("The limit did not hold every tenant.")
            yield "turnkeeper", figures | {f"idle_ms_{side}": each for side, each in zip(sides, idle, strict=True)}


def _hold(fleet: servers.Fleet, tenants: int) -> None:
    fleet.client.set_limit(f"agent:{scripted.OTHER}", concurrency=0)
    for number in range(tenants):
        fleet.client.start(scripted.OTHER, _UNRELATED.prompt, deps=scripted.DEPS, tenant=f"tenant-{number}")
    if tenants:
        fleet.database.settle()


async def _run_ms(contestant: Contestant, seconds: float) -> float:
    deadline, times = time.monotonic() + seconds, []
    while not times or time.monotonic() < deadline:
        times.append(await load.run_ms(contestant, _UNRELATED))
    return median(times)
