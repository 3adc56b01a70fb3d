"""Bytes stored a turn, for runs of several lengths: tables and indexes, after a vacuum."""

import asyncio
import math

import contestants
import load
from measures import Plan, Trials
from script import Script
from sizes import Sizes

ROUNDS = 1
CONTESTANTS = (
    *("turnkeeper", "turnkeeper_sdk", "turnkeeper_langgraph", "turnkeeper_loop"),
    *("dbos", "dbos_sdk", "dbos_loop"),
)
ON_REQUEST = ("temporal", "langgraph", "langgraph_delta")

# A longer run takes minutes of DBOS, whose rows do not grow, gigabytes of LangGraph, and passes Temporal's limit.
_LONGEST_OF_A_PEER = 100


async def trials(plan: Plan) -> Trials:
    for _ in range(plan.rounds):
        # Nothing is timed, so they can share the machine.
        async with asyncio.TaskGroup() as group:
            tasks = {name: group.create_task(_trial(name, plan.sizes)) for name in plan.names}
        for name, task in tasks.items():
            yield name, task.result()


async def _trial(name: str, sizes: Sizes) -> load.Figures:
    figures = {}
    async with contestants.enter(name) as contestant:
        await load.drive(contestant, Script(3))
        for turns in sizes.stored_turns:
            if turns <= _LONGEST_OF_A_PEER or name.startswith("turnkeeper"):
                grown = contestant.growth_from_now(vacuum=True)
                stored = sum(
                    [await load.drive(contestant, Script(turns)) for _ in range(math.ceil(sizes.stored_sample / turns))]
                )
                figures[f"kB at {turns}"] = grown() / stored / 1000
    return figures
