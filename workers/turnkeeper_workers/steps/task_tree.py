"""Keeps track of the asyncio tasks that one call starts: what to name them, and whether they still have work.

A task is named for its coroutine, and numbered among its creator's tasks of that name. So the name depends neither
on which task gets ahead, nor on what tasks a library starts in between.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Coroutine, Generator
from contextvars import Context, ContextVar, copy_context
from typing import Any

from turnkeeper_workers.engine.outcomes import Outcome

_COORDINATION = ("asyncio.locks", "asyncio.queues", "asyncio.taskgroups", "asyncio.tasks")


class Branch(Coroutine[Any, Any, Any]):
    """Stands between a task and its coroutine, and so sees the future that the task waits for."""

    def __init__(self, coroutine: Any, path: str = "", live: dict[asyncio.Task[Any], Branch] | None = None) -> None:
        self.path = path
        self.parked: Outcome | None = None
        """While it waits for a later turn: what this turn has to end with."""
        self.live = {} if live is None else live
        """All tasks that the call has started and that have not ended. Its branches share this."""
        self._coroutine = coroutine
        self._awaited: Any = None
        self._counts: Counter[str] = Counter()

    def send(self, value: Any) -> Any:
        self._awaited = self._coroutine.send(value)
        return self._awaited

    def throw(self, *error: Any) -> Any:
        self._awaited = self._coroutine.throw(*error)
        return self._awaited

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._coroutine.__await__()  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)

    def start(self, loop: asyncio.AbstractEventLoop, context: Context, **options: Any) -> asyncio.Task[Any]:
        context.run(branch.set, self)
        return asyncio.Task(self, loop=loop, context=context, **options)

    def next_place(self, what: str) -> str:
        self._counts[what] += 1
        return f"{self.path}/{what}.{self._counts[what]}"

    @property
    def is_idle(self) -> bool:
        """Whether it is parked or waits for other tasks: not for the network, a thread or a timer."""
        awaited = self._awaited
        if awaited is None or awaited.done():
            return False
        if self.parked:
            return True
        if type(awaited) is not asyncio.Future:  # A task, or a gathering of them.
            return awaited in self.live or not isinstance(awaited, asyncio.Task)
        coroutine, callers = self._coroutine, []
        while frame := getattr(coroutine, "cr_frame", None):
            callers.append((frame.f_globals.get("__name__", ""), frame.f_code.co_name))
            coroutine = getattr(coroutine, "cr_await", None)
        # AnyIO's sockets wait on asyncio's events.
        on_a_socket = any(module.startswith("anyio") and name != "__aexit__" for module, name in callers[-3:])
        return bool(callers) and callers[-1][0] in _COORDINATION and callers[-1][1] != "sleep" and not on_a_socket


branch: ContextVar[Branch | None] = ContextVar("turnkeeper_branch", default=None)


def here() -> Branch:
    found = branch.get()
    assert found
    return found


def create_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    """A loop's task factory."""
    given = options.pop("context", None)
    if (parent := branch.get()) is None or not (given is None or _is_a_copy(given, parent)):
        return asyncio.Task(coroutine, loop=loop, context=given, **options)
    fork = Branch(coroutine, parent.next_place(getattr(coroutine, "__name__", "task")), parent.live)
    fork.live[task := fork.start(loop, copy_context() if given is None else given, **options)] = fork
    task.add_done_callback(fork.live.pop)
    return task


def _is_a_copy(context: Context, parent: Branch) -> bool:
    """LangChain runs each tool in a task with a copy of its caller's context."""
    try:
        return context.run(branch.get) is parent
    except RuntimeError:  # It is the very context that is running.
        return False
