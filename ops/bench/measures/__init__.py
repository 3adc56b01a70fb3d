"""One module a measure. Each has its default `ROUNDS`, its `CONTESTANTS`, and `trials(plan)`."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from load import Figures
from sizes import Sizes

T = TypeVar("T")

NAMES = ("short", "long", "throughput", "storage", "resume", "hop", "crowd", "waiting", "scaling", "ceiling")

Trials = AsyncIterator[tuple[str, Figures]]
"""The figures of each trial, with its contestant's name."""


@dataclass(frozen=True)
class Plan:
    names: Sequence[str]
    rounds: int
    sizes: Sizes


def interleaved(entrants: Sequence[T], rounds: int) -> Iterator[T]:
    """Each round starts with another, so a drift in the machine favours none."""
    for number in range(rounds):
        first = number % len(entrants)
        yield from (*entrants[first:], *entrants[:first])
