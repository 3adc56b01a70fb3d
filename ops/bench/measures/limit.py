"""CPU a run of 10 turns, under a rate limit that is never reached and under none."""

import load
import scripted
import servers
from contestants import turnkeeper
from measures import Plan, Trials, interleaved

ROUNDS = 4
CONTESTANTS = ("turnkeeper",)

_RATES = {"none": None, "limited": "100000/s"}


async def trials(plan: Plan) -> Trials:
    with servers.scratch() as folder, servers.fleet(folder) as fleet:
        async with turnkeeper.on(fleet) as contestant:
            await load.warm_up(contestant)
            for number in range(plan.rounds):
                figures = {}
                for side in interleaved([*_RATES], 1, first=number):
                    fleet.client.set_limit(f"agent:{scripted.NAME}", rate=_RATES[side])
                    await load.warm_up(contestant, seconds=1)  # The worker has to learn of the change.
                    cost = await load.cost(contestant, load.SHORT, load.IN_FLIGHT, plan.sizes.seconds)
                    figures[f"ms_{side}"] = cost["processes_ms"] * load.SHORT.turns
                    figures[f"turns_a_second_{side}"] = cost["turns_a_second"]
                yield "turnkeeper", figures
