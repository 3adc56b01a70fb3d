"""CPU a token and how late tokens arrive, for many answers at once: read through the HTTP API, and in plain runs."""

import asyncio
from statistics import median, quantiles

import contestants
import load
from contestants import Contestant
from measures import Plan, Trials, interleaved
from meter import Meter
from script import Script, lateness

ROUNDS = 2
CONTESTANTS = ("turnkeeper_api", "plain")


async def trials(plan: Plan) -> Trials:
    async with contestants.enter_all(plan.names, load.WORKERS) as entered:
        for contestant in entered.values():
            await _cost(contestant, Script(1, tokens=10), load.IN_FLIGHT * load.WORKERS)
        for name in interleaved(plan.names, plan.rounds):
            yield name, await _cost(entered[name], Script(1, tokens=plan.sizes.tokens), plan.sizes.streams)


async def _cost(contestant: Contestant, script: Script, streams: int) -> load.Figures:
    with Meter(contestant.processes) as meter:
        answers = await asyncio.gather(*(load.read_stream(contestant, script) for _ in range(streams)))
    late = [seconds * 1000 for pieces in answers for seconds in lateness(pieces)]
    figures = {"seconds": meter.elapsed, "late_ms": median(late), "late_p99_ms": quantiles(late, n=100)[-1]}
    return figures | meter.milliseconds_each(len(late))
