"""Bytes stored a turn, for runs of several lengths: tables and indexes, after a vacuum."""

import asyncio
import math

import contestants
import load
from measures import Plan, Trials
from script import Script
from sizes import Sizes

ROUNDS = 1
CONTESTANTS = ("turnkeeper", "dbos", "temporal", "langgraph", "langgraph_delta")

# These store the whole conversation again in each turn. A longer run takes gigabytes, or passes Temporal's limit.
_LONGEST = {"temporal": 100, "langgraph": 100}


async def trials(plan: Plan) -> Trials:
    for _ in range(plan.rounds):
        # Nothing is timed, so they can share the machine.
        async with asyncio.TaskGroup() as group:
            tasks = {name: group.create_task(_trial(name, plan.sizes)) for name in plan.names}
        for name, task in tasks.items():
            yield name, task.result()


async def _trial(name: str, sizes: Sizes) -> load.Figures:
    # Their turns are so large that a page more or less does not show.
    sample = sizes.stored_sample / 5 if name in _LONGEST else sizes.stored_sample
    figures = {}
    async with contestants.enter(name) as contestant:
        await load.drive(contestant, Script(3))
        for turns in sizes.stored_turns:
            if turns <= _LONGEST.get(name, turns):
                grown = contestant.growth_from_now(vacuum=True)
                stored = sum([await load.drive(contestant, Script(turns)) for _ in range(math.ceil(sample / turns))])
                figures[f"kB at {turns}"] = grown() / stored / 1000
    return figures
