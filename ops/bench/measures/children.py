"""CPU a child, when a tool awaits many of one turn each, one after another, and CPU a run that a client so awaits."""

from dataclasses import replace
from functools import partial

import load
import scripted
import servers
from contestants import turnkeeper
from measures import Plan, Trials, interleaved
from meter import Meter
from script import Script

ROUNDS = 2
CONTESTANTS = ("turnkeeper",)

_CHILDREN = "SELECT count(*) FROM turnkeeper_runs WHERE parent_id IS NOT NULL AND status = 'completed'"


async def trials(plan: Plan) -> Trials:
    count = plan.sizes.children
    with servers.scratch() as folder, servers.fleet(folder) as fleet:
        async with turnkeeper.on(fleet, 1, "scripted.parent:agent") as contestant:
            parent = replace(contestant, run=partial(contestant.run, name=scripted.OTHER))
            work = {"run": [(contestant, Script(1))] * count, "child": [(parent, Script(2, children=count))]}
            await load.warm_up(contestant, 1)
            await load.drive(parent, Script(2, children=3))
            for number in range(plan.rounds):
                figures, [(before,)] = {}, fleet.database.query(_CHILDREN)
                for side in interleaved([*work], 1, first=number):
                    with Meter(contestant.processes) as meter:
                        for run in work[side]:
                            await load.drive(*run)
                    figures[f"{side}_ms"] = meter.total * 1000 / count
                    figures[f"{side}_wall_ms"] = meter.elapsed * 1000 / count
                if fleet.database.query(_CHILDREN) != [(before + count,)]:
                    raise RuntimeError(f"The parent did not have {count} children.")
                yield "turnkeeper", figures
