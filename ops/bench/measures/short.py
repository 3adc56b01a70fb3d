"""CPU a turn in runs of 10 turns, on one worker."""

import contestants
import load
from measures import Plan, Trials, interleaved

ROUNDS = 9
CONTESTANTS = ("turnkeeper", "dbos", "temporal", "langgraph", "plain")
ON_REQUEST = ("dbos_queue", "langgraph_delta")


async def trials(plan: Plan) -> Trials:
    for name in interleaved(plan.names, plan.rounds):
        async with contestants.enter(name) as contestant:
            await load.warm_up(contestant)
            yield name, await load.cost(contestant, load.SHORT, load.IN_FLIGHT, plan.sizes.seconds)
