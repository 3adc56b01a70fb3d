"""Chooses which ready runs get tickets."""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from turnkeeper.store.fleet.dispatch import Lane
from turnkeeper_workers.engine.limiter import Limiter


@dataclass
class Choice:
    runs: dict[Lane, list[str]] = field(default_factory=dict)
    crowded: bool = False
    """A run was left for want of room."""
    look_again: float = math.inf
    """Seconds until a limit may let another run go."""


def window(slots: int) -> int:
    """How many tickets a queue may hold: enough to feed its workers, and few enough that a newcomer is soon first."""
    return min(max(slots // 4, 4), 256)


def choose(
    subjects: Mapping[Lane, list[str]],
    room: Counter[str],
    in_flight: Counter[str],
    limiter: Limiter,
    heads_of: Callable[[Lane, int], list[str]],
) -> Choice:
    """Fill each queue's room: always from the tenant with the fewest runs in flight, and its highest priority first."""
    choice, heads = Choice(), dict[Lane, list[str]]()
    lanes = random.sample(list(subjects), len(subjects))
    luck = {lane.tenant: place for place, lane in enumerate(lanes)}
    while lanes:
        lane = min(lanes, key=lambda lane: (in_flight[lane.tenant], luck[lane.tenant], -lane.priority))
        lanes.remove(lane)
        if wait := limiter.wait(subjects[lane]):
            choice.look_again = min(choice.look_again, wait)
            continue
        if lane not in heads and (room[lane.queue] > 0 or not choice.crowded):
            heads[lane] = heads_of(lane, max(room[lane.queue], 0) + 1)
        if heads.get(lane) == []:
            continue
        if room[lane.queue] <= 0:
            choice.crowded = True
            # Queues share their workers' slots, so a lower priority in another queue would jump ahead.
            lanes = [other for other in lanes if other.tenant != lane.tenant or other.priority >= lane.priority]
            continue
        choice.runs.setdefault(lane, []).append(heads[lane].pop(0))
        limiter.spend(subjects[lane])
        room[lane.queue] -= 1
        in_flight[lane.tenant] += 1
        lanes.append(lane)
    return choice
