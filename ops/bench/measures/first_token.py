"""From a start to the first token, through the HTTP API and in a plain run, and the time of a turn's commit.

One run at a time. The commits are those of ordinary turns in the same worker, and not of a run's last.
"""

import time
from pathlib import Path
from statistics import median

import contestants
import load
import servers
from contestants import Contestant, turnkeeper_api
from measures import Plan, Trials, interleaved
from script import Script
from scripted import COMMIT_TIMES

ROUNDS = 5
CONTESTANTS = ("turnkeeper",)

_ANSWER = Script(1, tokens=5)
_RUNS = 10


async def trials(plan: Plan) -> Trials:
    with servers.scratch() as folder:
        async with (
            turnkeeper_api.enter(folder, 1, "scripted.timed_commits:agent") as ours,
            contestants.enter("plain") as plain,
        ):
            sides = {"turnkeeper": ours, "plain": plain}
            for name in interleaved([*sides], 3):
                await _first_token_ms(sides[name])
            await load.warm_up(ours, 1)
            for _ in range(plan.rounds):
                times = {name: [] for name in sides}
                for name in interleaved([*sides], _RUNS):
                    times[name].append(await _first_token_ms(sides[name]))
                yield "plain", {"ms": median(times["plain"])}
                yield "turnkeeper", {"ms": median(times["turnkeeper"]), "commit_ms": await _commit_ms(ours, folder)}


async def _first_token_ms(contestant: Contestant) -> float:
    began = time.time()
    pieces = await load.read_stream(contestant, _ANSWER)
    return (pieces[0].at - began) * 1000


async def _commit_ms(contestant: Contestant, folder: Path) -> float:
    (file := folder / COMMIT_TIMES).write_text("")
    await load.drive(contestant, Script(2 * _RUNS))
    return median(map(float, file.read_text().split()[1:-1])) * 1000
