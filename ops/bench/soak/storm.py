"""Deals faults in a seeded order. Those with different targets overlap."""

import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from .faults import FAULTS
from .rig import MORTAL


class Storm:
    def __init__(self, rig, seed, total, stack):
        self._rig, self._chance = rig, random.Random(f"faults {seed}")
        self._deck, self._busy = deque(self._shuffled(total)), {}
        self._threads = stack.enter_context(ThreadPoolExecutor(len(MORTAL) + 2))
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
            strikes = FAULTS[fault][0]
            free = [each for each in (MORTAL if strikes == "worker" else [strikes]) if each not in self._busy]
            if free and self.delivered + len(self._busy) < due:
                self._deck.remove(fault)
                target, chance = self._chance.choice(free), random.Random(self._chance.random())
                self._busy[target] = fault, self._threads.submit(fault, self._rig, target, chance)

    def _shuffled(self, total):
        """One of each kind comes first, so that a short soak has them all."""
        shares = [share for _, share in FAULTS.values()]
        first = self._chance.sample([*FAULTS], len(FAULTS))
        return (first + self._chance.choices([*FAULTS], shares, k=total))[:total]
