"""Ends an agent's turn that cannot end by itself: one that is parked, stopped, out of time or on a blocked loop."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_ai.agent import AbstractAgent

from turnkeeper.settings import Settings
from turnkeeper_workers.engine.outcomes import Interrupted, Outcome
from turnkeeper_workers.engine.turn import Turn
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.pydantic_ai import model_errors
from turnkeeper_workers.kinds.pydantic_ai.openings import Opening
from turnkeeper_workers.steps.bridge import Bridge
from turnkeeper_workers.steps.calls import GRACE_SECONDS, Calls
from turnkeeper_workers.steps.thread_pool import Threads


@dataclass(frozen=True)
class Limits:
    max_turns: int
    max_retries: int
    model_timeout: float
    tool_timeout: float

    @classmethod
    def of(cls, given: dict[str, Any], config: AgentConfig, settings: Settings) -> Limits:
        return cls(
            max_turns=given.get("max_turns") or config.max_turns or settings.max_turns,
            max_retries=settings.max_retries if config.max_retries is None else config.max_retries,
            model_timeout=config.model_timeout or settings.model_timeout,
            tool_timeout=config.tool_timeout or settings.tool_timeout,
        )


class Supervision:
    def __init__(self, turn: Turn, bridge: Bridge, limits: Limits) -> None:
        self.halted: Outcome | None = None
        self._turn, self._bridge, self._limits = turn, bridge, limits
        self._task: asyncio.Task[Outcome] | None = None
        self._rested: asyncio.Future[Outcome] | None = None
        self._started_at = time.monotonic()
        self._halted_at: float | None = None

    def run(
        self,
        begin: Callable[[], Opening],
        calls: Calls,
        threads: Threads,
        wind_up: Callable[[Outcome, list[str]], None],
    ) -> Outcome:
        """`wind_up` gets the outcome and the tools left behind, unless the turn had to be given up."""

        async def supervise() -> Outcome:
            with AbstractAgent.using_thread_executor(threads):
                opening = begin()
            task, rested = self._task, self._rested = opening.task, opening.rested
            if self._turn.lease.stopped:
                self.halt(Interrupted())
            try:
                await asyncio.wait([task, rested], return_when=asyncio.FIRST_COMPLETED)
                self._halted_at = None
                abandoned = await calls.settle()
            except asyncio.CancelledError:
                task.cancel()
                calls.abandon()
                raise
            wind_up(
                outcome := self._outcome(rested if rested.done() else task, in_tools=calls.run is not None), abandoned
            )
            return outcome

        self._turn.lease.on_stop = lambda: self._halt_soon(Interrupted())
        return self._bridge.run(supervise(), lambda: self._give_up(calls))

    def halt(self, outcome: Outcome) -> None:
        if self._task and self._rested and not (self._task.done() or self._rested.done()) and self.halted is None:
            self.halted, self._halted_at = outcome, time.monotonic()
            self._task.cancel()

    def _halt_soon(self, outcome: Outcome) -> None:
        self._bridge.loop.loop.call_soon_threadsafe(self.halt, outcome)

    def _outcome(self, task: asyncio.Future[Outcome], in_tools: bool) -> Outcome:
        try:
            return task.result()
        except BaseException as error:
            if self.halted or self._turn.lease.stopped:
                return self.halted or Interrupted()
            return model_errors.outcome_of(error, self._limits.max_retries, from_own_model=not in_tools)

    def _give_up(self, calls: Calls) -> Outcome | None:
        """Keeps the time limits from the turn's own thread, which goes on when the loop does not."""
        now, limits = time.monotonic(), self._limits
        if blockage := self._bridge.loop.blockage:
            if self._turn.lease.stopped:
                return Interrupted()
            if now - blockage.since < limits.tool_timeout:
                return None
            if blockage.label and blockage.label.run_id == self._turn.run.id:
                return model_errors.tool_timeout(blockage.label.tool, limits.tool_timeout)
            return model_errors.loop_blocked(blockage.where, limits.max_retries)
        if (halted_at := self._halted_at) and now - halted_at > GRACE_SECONDS:
            return self.halted  # Something has swallowed the cancellation.
        if calls.run is None and now - self._started_at > limits.model_timeout:
            self._halt_soon(model_errors.model_timeout(limits.model_timeout, limits.max_retries))
        elif (
            calls.run
            and not calls.active
            and now - max(calls.idle_since, self._bridge.quiet_since) > limits.tool_timeout
        ):
            self._halt_soon(model_errors.tool_timeout("a hook or validator around the calls", limits.tool_timeout))
        return None
