"""Chooses which ready runs get tickets."""

from __future__ import annotations

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from turnkeeper.store.fleet.backlog import FREE, Lane
from turnkeeper_workers.engine.limiter import Limiter


@dataclass
class Choice:
    runs: dict[Lane, list[str]] = field(default_factory=dict)
    emptied: set[Lane] = field(default_factory=set)
    crowded: bool = False
    """A run was left for want of room."""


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
    """Fill each queue's room: always from the tenant with the fewest runs in flight, and its highest priority first.

    Between equal tenants the lanes' order decides, and between a tenant's equal lanes, chance.
    """
    choice, heads, lanes = Choice(), dict[Lane, list[str]](), defaultdict[str, list[Lane]](list)
    for lane in subjects:
        lanes[lane.tenant].append(lane)
    tenants = sorted((in_flight[tenant], place, tenant) for place, tenant in enumerate(lanes))
    while tenants:
        runs, place, tenant = heapq.heappop(tenants)
        lane = max(own := lanes[tenant], key=lambda lane: (lane.priority, random.random()))
        own.remove(lane)
        if limiter.hold(subjects[lane]) is FREE:
            if lane not in heads and (room[lane.queue] > 0 or not choice.crowded):
                heads[lane] = heads_of(lane, max(room[lane.queue], 0) + 1)
            if heads.get(lane) == []:
                pass
            elif room[lane.queue] <= 0:
                choice.crowded = True
                # Queues share their workers' slots, so a lower priority in another queue would jump ahead.
                own[:] = [other for other in own if other.priority >= lane.priority]
            else:
                choice.runs.setdefault(lane, []).append(heads[lane].pop(0))
                limiter.spend(subjects[lane])
                room[lane.queue] -= 1
                runs += 1
                own.append(lane)
        if own:
            heapq.heappush(tenants, (runs, place, tenant))
    choice.emptied = {lane for lane, left in heads.items() if not left}
    return choice
