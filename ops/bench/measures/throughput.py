"""Turns a second in runs of 10 turns, with a worker for each core."""

import os

import contestants
import load
from measures import Plan, Trials, interleaved

ROUNDS = 9
CONTESTANTS = ("turnkeeper", "dbos", "turnkeeper_full", "temporal", "langgraph", "plain")
ON_REQUEST = ("dbos_queue", "langgraph_delta")

# More would pass PostgreSQL's default of 100 connections.
WORKERS = min(len(os.sched_getaffinity(0)), 4)


async def trials(plan: Plan) -> Trials:
    in_flight = load.IN_FLIGHT * WORKERS
    for name in interleaved(plan.names, plan.rounds):
        async with contestants.enter(name, WORKERS) as contestant:
            await load.warm_up(contestant, in_flight)
            yield name, await load.cost(contestant, load.SHORT, in_flight, plan.sizes.seconds)
