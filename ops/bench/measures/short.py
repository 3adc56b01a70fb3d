"""CPU a turn in runs of 10 turns, on one worker."""

import load
from measures import Plan, Trials, side_by_side

ROUNDS = 5
CONTESTANTS = ("turnkeeper", "dbos", "temporal", "plain")
ON_REQUEST = ("dbos_queue",)


def trials(plan: Plan) -> Trials:
    return side_by_side(plan, load.SHORT, load.IN_FLIGHT, plan.sizes.seconds)
