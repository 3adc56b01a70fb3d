"""Deals faults in a seeded order. Those with different targets overlap."""

import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from . import faults, troubles
from .rig import MORTAL, PROXIED

_REDIS, _POSTGRES = ["redis"], ["postgres"]
FAULTS = {
    faults.sigterm: (MORTAL, 8),
    faults.sigkill: (MORTAL, 8),
    faults.sigstop: (MORTAL, 8),
    faults.drop_message: (_REDIS, 6),
    faults.duplicate_message: (_REDIS, 6),
    faults.wipe_redis: (_REDIS, 4),
    faults.restart_redis: (_REDIS, 2),
    faults.cut_redis: (_REDIS, 4),
    faults.restart_postgres: (_POSTGRES, 2),
    faults.cut_postgres: (_POSTGRES, 5),
    faults.restart_pooler: (["pooler"], 2),
    troubles.fill_redis: (_REDIS, 2),
    troubles.evict_from_redis: (_REDIS, 2),
    troubles.freeze_postgres: (_POSTGRES, 2),
    troubles.make_postgres_read_only: (_POSTGRES, 2),
    troubles.use_up_connections: (_POSTGRES, 1),
    troubles.slow_the_network: (["network"], 2),
    troubles.drop_connections_in_silence: ([PROXIED], 1),
    troubles.take_the_provider_down: (["provider"], 2),
}
"""What each may strike, and its share of the storm. One that returns nothing was not delivered, and does not count."""


class Storm:
    def __init__(self, rig, options, stack):
        self._rig, self._chance = rig, random.Random(f"faults {options.seed}")
        kinds = [fault for fault in FAULTS if fault.__name__ in options.only or not options.only]
        self._deck, self._busy = deque(self._shuffled(kinds, options.faults)), {}
        targets = {target for targets, _ in FAULTS.values() for target in targets}
        self._threads = stack.enter_context(ThreadPoolExecutor(len(targets)))
        self.delivered = 0

    @property
    def over(self):
        return not (self._deck or self._busy)

    def call_off(self):
        self._deck.clear()

    def advance(self, due):
        """Collect the faults that have ended, and begin more, until `due` have been dealt."""
        for target, (fault, outcome) in list(self._busy.items()):
            if outcome.done():
                del self._busy[target]
                if details := outcome.result():
                    self._rig.log.note("fault", fault.__name__, target=target, **details)
                    self.delivered += 1
                else:
                    self._deck.insert(min(3, len(self._deck)), fault)
        # A fault may pass a few whose targets are busy, or a slow repair would calm the whole storm.
        for fault in list(self._deck)[:4]:
            free = [each for each in FAULTS[fault][0] if each not in self._busy]
            if free and self.delivered + len(self._busy) < due:
                self._deck.remove(fault)
                target, chance = self._chance.choice(free), random.Random(self._chance.random())
                self._busy[target] = fault, self._threads.submit(fault, self._rig, target, chance)

    def _shuffled(self, kinds, total):
        """One of each kind comes first, so that a short soak has them all."""
        shares = [FAULTS[fault][1] for fault in kinds]
        first = self._chance.sample(kinds, len(kinds))
        return (first + self._chance.choices(kinds, shares, k=total))[:total]
