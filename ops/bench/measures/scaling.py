"""Turns a second on one worker and on two, when the model's time and the workers' slots are what limits them."""

import load
import servers
from contestants import turnkeeper
from measures import Plan, Trials, interleaved
from script import Script

ROUNDS = 1
CONTESTANTS = ("turnkeeper",)

_SLOTS = 8
_MODEL_SECONDS = 0.5


async def trials(plan: Plan) -> Trials:
    for workers in interleaved((1, 2), plan.rounds):
        yield "turnkeeper", {f"turns a second on {workers}": await _rate(workers, plan.sizes.scaling_turns)}


async def _rate(workers: int, turns: int) -> float:
    slots = _SLOTS * workers
    with servers.scratch() as folder, servers.fleet(folder) as fleet:
        script = Script(turns, str(folder), wait=_MODEL_SECONDS)
        async with turnkeeper.on(fleet, workers, "--concurrency", str(_SLOTS)) as contestant:
            await load.warm_up(contestant, slots)
            await load.drive(contestant, script, in_flight=3 * slots)
        moments = sorted(note.at for note in script.notes())
    # The start and the tail leave slots empty. Requests come in waves, so whole waves are compared.
    waves = len(moments) // slots
    first, last = 2, waves * 3 // 4
    seconds = (sum(moments[last * slots :][:slots]) - sum(moments[first * slots :][:slots])) / slots
    return (last - first) * slots / seconds
