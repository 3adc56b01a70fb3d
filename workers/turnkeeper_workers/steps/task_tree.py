"""Keeps track of the asyncio tasks that one call starts: what to name them, and whether they still have work.

A task is named for its coroutine, and numbered among its creator's tasks of that name. So the name depends neither
on which task gets ahead, nor on what tasks a library starts in between.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from contextvars import ContextVar, copy_context
from typing import Any

_COORDINATION = ("asyncio.locks", "asyncio.queues", "asyncio.taskgroups", "asyncio.tasks")


class Branch:
    def __init__(self, path: str = "", live: dict[asyncio.Task[Any], Branch] | None = None) -> None:
        self.path = path
        self.parked = False
        self.live = {} if live is None else live
        """All tasks that the call has started and that have not ended. Its branches share this."""
        self._counts: Counter[str] = Counter()

    def next_place(self, what: str) -> str:
        self._counts[what] += 1
        return f"{self.path}/{what}.{self._counts[what]}"

    def is_idle(self, task: asyncio.Task[Any]) -> bool:
        """Whether this branch's task is parked or waits for other tasks: not for the network, a thread or a timer."""
        awaited = task._fut_waiter  # type: ignore[attr-defined]
        if awaited is None or awaited.done():
            return False
        if self.parked or all(each in self.live or each.done() for each in getattr(awaited, "_children", [awaited])):
            return True
        coroutine: Any = task.get_coro()
        callers = []
        while frame := getattr(coroutine, "cr_frame", None):
            callers.append((frame.f_globals.get("__name__", ""), frame.f_code.co_name))
            coroutine = getattr(coroutine, "cr_await", None)
        # AnyIO's sockets wait on asyncio's events.
        on_a_socket = any(module.startswith("anyio") and name != "__aexit__" for module, name in callers[-3:])
        return bool(callers) and callers[-1][0] in _COORDINATION and callers[-1][1] != "sleep" and not on_a_socket


branch: ContextVar[Branch | None] = ContextVar("turnkeeper_branch", default=None)


def create_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    """A loop's task factory."""
    if (parent := branch.get()) is None or options.get("context") is not None:
        return asyncio.Task(coroutine, loop=loop, **options)
    fork = Branch(parent.next_place(getattr(coroutine, "__name__", "task")), parent.live)
    options["context"] = copy_context()
    options["context"].run(branch.set, fork)
    task: asyncio.Task[Any] = asyncio.Task(coroutine, loop=loop, **options)
    fork.live[task] = fork
    task.add_done_callback(fork.live.pop)
    return task
