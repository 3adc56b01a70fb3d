"""Turns a second in runs of 10 turns, with a worker for each core."""

import load
from measures import Plan, Trials, side_by_side

ROUNDS = 3
CONTESTANTS = ("turnkeeper", "dbos", "temporal", "langgraph", "plain")
ON_REQUEST = ("turnkeeper_full", "dbos_queue", "langgraph_delta")


def trials(plan: Plan) -> Trials:
    return side_by_side(plan, load.SHORT, load.IN_FLIGHT * load.WORKERS, plan.sizes.seconds, load.WORKERS)
