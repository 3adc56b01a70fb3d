"""The time of a new tenant's short run, behind many tenants with a backlog and on an idle fleet.

The backlog's model takes its time, so the worker is short of slots and not of CPU.
"""

import asyncio
from dataclasses import replace
from functools import partial
from statistics import median

import load
import scripted
import servers
from contestants import Contestant, turnkeeper
from measures import Plan, Trials
from patience import until
from script import Script

ROUNDS = 5
CONTESTANTS = ("turnkeeper",)

SHORT = Script(3)
_SLOTS = 8
_MODEL_SECONDS = 0.25
_RUNS_EACH = 2
_BACKLOGGED = "SELECT count(*) FROM turnkeeper_runs WHERE status IN ('queued', 'running')"


async def trials(plan: Plan) -> Trials:
    tenants = plan.sizes.backlogged_tenants
    with servers.scratch() as folder, servers.fleet(folder) as fleet:
        backlog = Script(100, str(folder), wait=_MODEL_SECONDS)

        def start_backlog() -> None:
            for number in range(tenants * _RUNS_EACH):
                options = turnkeeper.start_options(backlog, tenant=f"tenant-{number % tenants}")
                fleet.client.start(scripted.NAME, backlog.prompt, **options)

        async with turnkeeper.on(fleet, 1, "--concurrency", str(_SLOTS)) as contestant:
            await load.warm_up(contestant)
            idle = median([await _new_tenant_ms(contestant, f"early-{number}") for number in range(5)])
            await asyncio.to_thread(start_backlog)
            # Until then, the backlogged tenants are newcomers too.
            await until(lambda: len(backlog.notes()) >= tenants, "as many turns as tenants", pause=0.5)
            for number in range(plan.rounds):
                behind = await _new_tenant_ms(contestant, f"new-{number}")
                if fleet.database.query(_BACKLOGGED) != [(tenants * _RUNS_EACH,)]:
                    raise RuntimeError("Some of the backlog has ended.")
                yield "turnkeeper", {"ms": behind, "idle_fleet_ms": idle}


async def _new_tenant_ms(contestant: Contestant, tenant: str) -> float:
    return await load.run_ms(replace(contestant, run=partial(contestant.run, tenant=tenant)), SHORT)
