"""Ends a turn once all its calls have finished or are parked. An exception would reach users' handlers."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

from turnkeeper_workers.engine.lease import Lease
from turnkeeper_workers.engine.outcomes import Block, Outcome, OverBudget, Wait

if TYPE_CHECKING:
    from turnkeeper_workers.steps.calls import Call

GRACE_SECONDS = 5.0
"""How long a turn that has to end waits for work that it would rather not interrupt."""


def most_urgent(outcomes: Iterable[Outcome]) -> Outcome:
    return min(outcomes, key=lambda outcome: (isinstance(outcome, Wait), isinstance(outcome, Block | OverBudget)))


class Caller:
    """Counts the calls that it has under way."""

    def __init__(self) -> None:
        self.active = 0
        self.idle_since = time.monotonic()

    @contextmanager
    def counting(self) -> Iterator[None]:
        self.active += 1
        try:
            yield
        finally:
            self.active -= 1
            self.idle_since = time.monotonic()


class TurnCalls(Caller):
    """The caller of the calls that a framework makes."""

    def __init__(self, lease: Lease, halt: Callable[[Outcome], None]) -> None:
        super().__init__()
        self.tasks: dict[asyncio.Task[Any], Call] = {}
        """Of every call that still runs, steps too."""
        self._lease, self._halt = lease, halt
        self._parked: list[Outcome] = []

    @contextmanager
    def counting(self) -> Iterator[None]:
        try:
            with super().counting():
                yield
        finally:
            self._halt_once_idle()

    async def park(self, outcome: Outcome) -> NoReturn:
        self._parked.append(outcome)
        self._halt_once_idle()
        await asyncio.Future()
        raise AssertionError

    async def settle(self) -> list[str]:
        """Outwait the calls that still run, so that their results are kept. Returns those that it gave up on."""
        grace = math.inf
        while running := {task: call for task, call in self.tasks.items() if not task.done()}:
            now = time.monotonic()
            if self._lease.stopped:
                grace = min(grace, now + GRACE_SECONDS)
            if now >= min(grace, max(call.deadline for call in running.values())):
                self.abandon()
                return [call.name for call in running.values()]
            await asyncio.wait(running, timeout=0.1)
        return []

    def abandon(self) -> None:
        for task, call in self.tasks.items():
            call.scope.is_closed = True
            task.cancel()

    def _halt_once_idle(self) -> None:
        def look() -> None:
            if not self.active:
                self._halt(most_urgent(self._parked))

        if self._parked:
            asyncio.get_running_loop().call_soon(look)
