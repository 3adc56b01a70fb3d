"""From asking for a long run to go on, to its next model request, in a warm worker that has never seen it.

Neither figure holds the time to notice that a worker has died. Each round takes the same run one turn further.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

import hosts
import load
import scripted
import servers
from contestants import Contestant, turnkeeper
from measures import Plan, Trials, interleaved
from patience import until
from script import Script

ROUNDS = 3
CONTESTANTS = ("turnkeeper", "dbos")


async def trials(plan: Plan) -> Trials:
    first = plan.sizes.long_turns
    async with AsyncExitStack() as stack:
        stories = {}
        for name in plan.names:
            folder = stack.enter_context(servers.scratch())
            script = Script(first + plan.rounds, str(folder), held=True, first=first)
            story = {"turnkeeper": _turnkeeper, "dbos": _dbos}[name](folder, script)
            stories[name] = await stack.enter_async_context(aclosing(story))
        async with asyncio.TaskGroup() as group:  # The long runs are not timed, so they can share the machine.
            for story in stories.values():
                group.create_task(_first_step(story))
        for name in interleaved(plan.names, plan.rounds):
            yield name, await anext(stories[name])


async def _first_step(story: AsyncIterator[load.Figures]) -> None:
    await anext(story)


async def _turnkeeper(folder: Path, script: Script) -> AsyncIterator[load.Figures]:
    """Yields once when the run is long, and then the figures of each round."""
    with servers.fleet(folder) as fleet:
        client, figures = fleet.client, {}
        for turn in range(script.first, script.turns + 1):
            async with turnkeeper.on(fleet) as contestant:
                if turn == script.first:
                    run = client.start(scripted.NAME, script.prompt, deps=scripted.DEPS, max_turns=script.turns)
                    await _asked(script, turn)
                else:
                    await load.warm_up(contestant, 1)
                    began = time.time()
                    client.resume(run.id)
                    figures = {"ms": (await _asked(script, turn) - began) * 1000}
                if turn < script.turns:
                    client.pause(run.id)
                    script.release(turn)
                    await until(lambda run=run: run.refresh().status == "paused", "the run to pause", 60)
                else:
                    script.release(turn)
                    script.check(client.result(run.id, 60))
            yield figures


async def _dbos(folder: Path, script: Script) -> AsyncIterator[load.Figures]:
    """The same, but that its worker is killed in the next request, since DBOS recovers and does not pause."""
    with servers.postgres() as database:
        figures, executor = {}, ""
        for turn in range(script.first, script.turns + 1):
            async with hosts.start(folder, "dbos", database.url, 1) as started:
                [host] = started
                if turn == script.first:
                    running = asyncio.create_task(started.run(script))
                    await until(lambda running=running: script.notes() or running.done(), "the run to grow")
                    if not running.cancel():
                        raise RuntimeError(f"The run ended early, with {running.result()!r}.")
                else:
                    await load.warm_up(Contestant(started.run, started.processes), 1)
                    began = time.time()
                    workflow = await host.call("recover", executor)
                    asked = await _asked(script, turn, after=began)
                    entered = script.notes("entered")[-1].at
                    figures = {"ms": (asked - began) * 1000, "replay_ms": (asked - entered) * 1000}
                script.release(turn)
                if turn < script.turns:
                    await _asked(script, turn + 1)
                else:
                    script.check(await asyncio.wait_for(host.call("result", workflow), 60))
                executor = str(host.pid)
            yield figures


async def _asked(script: Script, turn: int, after: float = 0) -> float:
    def moments() -> list[float]:
        return [note.at for note in script.notes() if note.turn == turn and note.at > after]

    return (await until(moments, f"the request of turn {turn}"))[0]
