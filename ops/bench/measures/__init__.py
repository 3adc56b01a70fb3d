"""One module a measure. Each has its default `ROUNDS`, its `CONTESTANTS`, and `trials(plan)`."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import contestants
import load
from script import Script
from sizes import Sizes

T = TypeVar("T")

BY_DEFAULT = (
    *("short", "long", "throughput", "steps", "sdk", "graph", "long_graph", "storage"),
    *("held", "newcomer", "limit", "first_token", "streams", "children", "crowd"),
)
ON_REQUEST = ("resume", "hop", "waiting", "scaling", "ceiling")

Trials = AsyncIterator[tuple[str, load.Figures]]
"""The figures of each trial, with its contestant's name."""


@dataclass(frozen=True)
class Plan:
    names: Sequence[str]
    rounds: int
    sizes: Sizes


def interleaved(entrants: Sequence[T], rounds: int, first: int = 0) -> Iterator[T]:
    """Each round starts with another, so a drift in the machine favours none."""
    for number in range(first, first + rounds):
        start = number % len(entrants)
        yield from (*entrants[start:], *entrants[:start])


async def side_by_side(plan: Plan, script: Script, in_flight: int = 1, seconds: float = 0, workers: int = 1) -> Trials:
    """All the contestants are started once. One has the load at a time, while the others idle."""
    async with contestants.enter_all(plan.names, workers) as entered:
        for contestant in entered.values():
            await load.warm_up(contestant, in_flight)
        for name in interleaved(plan.names, plan.rounds):
            yield name, await load.cost(entered[name], script, in_flight, seconds)
