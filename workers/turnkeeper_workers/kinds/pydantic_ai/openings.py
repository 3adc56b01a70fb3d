"""Keeps an agent's run open for a moment after its turn, in case this worker gets the next one too.

Opening a run costs about as much as a turn's own work. The next turn restores the checkpoint into the run either way,
and a run is kept only if none of the user's code could tell.
"""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack
from contextvars import Context, copy_context
from typing import Any, Protocol

from turnkeeper_workers.engine.outcomes import NextTurn, Outcome
from turnkeeper_workers.kinds.pydantic_ai.run_state import Run

_REST_SECONDS = 2.0


class Player(Protocol):
    async def open(self, stack: AsyncExitStack, run: Run | None) -> Run:
        """Open the run, or take over the one that is given."""

    async def walk(self, run: Run) -> Outcome | None:
        """None means that the run has ended."""

    def conclude(self, run: Run) -> Outcome:
        """The outcome of a run that has ended, and been closed."""

    def kept_checkpoint(self, run: Run) -> dict[str, Any] | None:
        """The checkpoint that the turn has reached, unless the run has to be closed."""


class Opening:
    """One task holds the run throughout, since a cancel scope has to be left by the task that entered it."""

    def __init__(self, player: Player) -> None:
        self.rested: asyncio.Future[Outcome] = asyncio.Future()
        """Done when a turn has ended and left the run open. Otherwise the task has its outcome."""
        self._context = copy_context()
        self._checkpoint: dict[str, Any] | None = None
        self._next: asyncio.Future[Player | None] | None = None
        self.task = asyncio.create_task(self._serve(player))
        self.task.add_done_callback(lambda done: done.cancelled() or done.exception())

    def resume(self, player: Player, checkpoint: dict[str, Any] | None) -> bool:
        """Give the run its next turn, if it still rests just where the database says that it is."""
        if self._next is None or self._next.done() or self.task.get_loop() is not asyncio.get_running_loop():
            return False
        if checkpoint != self._checkpoint or not _is_current(self._context):
            self.close()
            return False
        self.rested = asyncio.Future()
        self._next.set_result(player)
        return True

    def close(self) -> bool:
        """Whether it was at rest. A turn in progress is left alone."""
        if self._next is None or self._next.done():
            return False
        self._next.set_result(None)
        return True

    async def _serve(self, player: Player | None) -> Outcome:
        run = None
        async with AsyncExitStack() as stack:
            while player:
                run = await player.open(stack, run)
                if run.result is not None or (outcome := await player.walk(run)) is None:
                    break
                self._checkpoint = player.kept_checkpoint(run) if isinstance(outcome, NextTurn) else None
                if self._checkpoint is None:
                    return outcome
                player = await self._rest(outcome)
        return player.conclude(run) if player and run else NextTurn()

    async def _rest(self, outcome: Outcome) -> Player | None:
        self._next = asyncio.Future()
        timer = asyncio.get_running_loop().call_later(_REST_SECONDS, self.close)
        self.rested.set_result(outcome)
        try:
            return await self._next
        finally:
            timer.cancel()


def _is_current(context: Context) -> bool:
    """An application may set variables for each task, as error trackers do, and the run's task would not see them."""
    now = copy_context()
    return set(now) == set(context) and all(
        value is context[name] or (isinstance(value, str) and value == context[name]) for name, value in now.items()
    )
