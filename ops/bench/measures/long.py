"""CPU a turn in one long run, on one worker."""

import contestants
import load
from measures import Plan, Trials, interleaved
from script import Script

ROUNDS = 3
# Temporal's history holds the whole conversation again for each request, and would pass its limit of 50 MB.
CONTESTANTS = ("turnkeeper", "dbos", "langgraph", "langgraph_delta", "plain")
ON_REQUEST = ("dbos_queue",)


async def trials(plan: Plan) -> Trials:
    for name in interleaved(plan.names, plan.rounds):
        async with contestants.enter(name) as contestant:
            await load.warm_up(contestant, 1, seconds=0.5)
            yield name, await load.cost(contestant, Script(plan.sizes.long_turns))
