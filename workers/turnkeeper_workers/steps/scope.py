"""One attempt at a call that may wait: which stored wait each of its waits is, and when it can only wait."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

from turnkeeper import times
from turnkeeper.encoding import digest
from turnkeeper.errors import InvalidInput
from turnkeeper_workers.engine.turn import Changes, Turn
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.steps.journal import Journal
from turnkeeper_workers.steps.mailbox import Answer, Mailbox
from turnkeeper_workers.steps.task_tree import Branch, branch

_SIDE_WORK_SECONDS = 30.0
"""How long a call that waits is kept going for its other tasks. One of them may be a library's, and never end."""


@dataclass
class Surroundings:
    """What the waits of one turn share."""

    turn: Turn
    journal: Journal
    mailbox: Mailbox
    agents: Mapping[str, AgentConfig]
    given_deps: Any


@dataclass
class Scope:
    around: Surroundings
    tool: str
    number: int
    slot: str
    unsafe: bool
    deps: Any
    root: Branch = field(default_factory=Branch)
    has_waited: asyncio.Future[None] = field(default_factory=asyncio.Future)
    asked: list[str] = field(default_factory=list)
    _claimed: set[str] = field(default_factory=set)
    _lull: asyncio.Future[None] | None = None
    _waited_at: float = 0
    _was_idle: bool = False

    async def match(self, what: str, arguments: str) -> tuple[str, Changes | None]:
        """The journal entry of a wait, and the write that makes it if the wait is new.

        Tasks need not come in the same order twice, so a stored wait with the same arguments is preferred. Arguments
        need not be the same twice either, so failing that it is the one at the same position.
        """
        here = branch.get()
        if here is None or asyncio.get_running_loop() is not self.has_waited.get_loop():
            raise InvalidInput(f'The tool "{self.tool}" must be `async def` to wait or to start children.')
        place, mark = f"{self.slot}/{digest(here.next_place(what))[:16]}", digest(f"{what} {arguments}")[:16]
        alike = [each for each in self._stored[mark] if each not in self._claimed]
        if alike:
            place = place if place in alike else alike[0]
        elif here is not self.root and self.around.journal.get(place) and place not in self._claimed:
            self._lull = self._lull or asyncio.Future()
            await self._hold(asyncio.shield(self._lull))  # Until the other tasks have claimed what is theirs.
        while place in self._claimed:
            place += "+"
        self._claimed.add(place)
        return place, None if self.around.journal.get(place) else self.around.journal.put(place, {"mark": mark})

    def refuse_if_unsafe(self) -> None:
        if self.unsafe:
            raise InvalidInput(
                f'The tool "{self.tool}" is unsafe to repeat, so it may not wait: a tool that waits starts again from '
                "its top. Move the wait into a tool of its own."
            )

    def request(self, place: str, kind: str, timeout: times.Duration | None, **details: Any) -> dict[str, Any]:
        self.asked.append(self.around.mailbox.request_id(self.number, place))
        return {"id": self.asked[-1], "kind": kind, "tool": self.tool, "timeout": timeout, **details}

    async def answer_to(self, request: dict[str, Any], along: Changes | None) -> Answer:
        return await self.around.mailbox.ask(request, along) or await self._park()

    def is_at_rest(self, task: asyncio.Task[Any]) -> bool:
        """Whether nothing will happen in the call until a wait is answered. Ask again after a moment if not."""
        branches = self.root.live
        impatient = time.monotonic() - self._waited_at > _SIDE_WORK_SECONDS
        idle = (
            any(each.parked for each in (self.root, *branches.values()))
            and self.root.is_idle(task)
            and (impatient or all(each.is_idle(other) for other, each in branches.items()))
        )
        # A task that has just ended wakes its waiters a moment later, so one look is not enough.
        at_rest, self._was_idle = idle and self._was_idle, idle
        if at_rest and self._lull:
            lull, self._lull, self._was_idle = self._lull, None, False
            lull.set_result(None)
            return False
        return at_rest

    def close(self, *, all_tasks: bool) -> None:
        """Cancel the tasks that would otherwise wait for ever."""
        for task, each in list(self.root.live.items()):
            if all_tasks or each.parked:
                task.cancel()

    @cached_property
    def _stored(self) -> dict[str, list[str]]:
        by_mark = defaultdict(list)
        for place, entry in self.around.journal.under(f"{self.slot}/").items():
            by_mark[entry["mark"]].append(place)
        return by_mark

    async def _park(self) -> NoReturn:
        await self._hold(asyncio.Future())
        raise AssertionError

    async def _hold(self, until: asyncio.Future[None]) -> None:
        here = branch.get()
        assert here
        here.parked, self._waited_at = True, time.monotonic()
        with suppress(asyncio.InvalidStateError):
            self.has_waited.set_result(None)
        try:
            await until
        finally:
            here.parked = False


scope: ContextVar[Scope | None] = ContextVar("turnkeeper_scope", default=None)
