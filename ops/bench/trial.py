"""One measurement of one contestant, on servers of its own."""

import asyncio
import importlib
import math
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from contestants import Contestant
from meter import cpu_seconds
from scripted import expected_answer

_WARM_UP_TURNS = 150


@dataclass(frozen=True)
class Load:
    turns: int
    runs: int
    in_flight: int


@dataclass(frozen=True)
class Result:
    """Each figure is for one turn."""

    cpu_ms: dict[str, float]
    wall_ms: float
    stored_bytes: float

    @property
    def total_cpu_ms(self) -> float:
        return sum(self.cpu_ms.values())


def run_trial(name: str, load: Load) -> Result:
    module = importlib.import_module(f"contestants.{name}")
    with tempfile.TemporaryDirectory(prefix="turnkeeper-bench-") as folder, module.enter(Path(folder)) as contestant:
        return asyncio.run(_measure(contestant, load))


async def _measure(contestant: Contestant, load: Load) -> Result:
    # The warm-up's runs are as long as the others, because they stay in the store and count towards its size.
    warm_up_runs = max(load.in_flight, math.ceil(_WARM_UP_TURNS / load.turns))
    await _drive(contestant, load, warm_up_runs)

    before, started = cpu_seconds(contestant.processes), time.monotonic()
    await _drive(contestant, load, load.runs)
    elapsed, after = time.monotonic() - started, cpu_seconds(contestant.processes)

    turns = load.runs * load.turns
    return Result(
        cpu_ms={name: (after[name] - before[name]) * 1000 / turns for name in after},
        wall_ms=elapsed * 1000 / turns,
        stored_bytes=contestant.stored_bytes() / (turns + warm_up_runs * load.turns),
    )


async def _drive(contestant: Contestant, load: Load, runs: int) -> None:
    slots = asyncio.Semaphore(load.in_flight)

    async def run_one() -> None:
        async with slots:
            answer = await contestant.run(load.turns)
        if answer != expected_answer(load.turns):
            raise RuntimeError(f"A run answered {answer!r}, not {expected_answer(load.turns)!r}.")

    await asyncio.gather(*(run_one() for _ in range(runs)))
