"""Names the asyncio tasks that a piece of code starts, in a way that is the same each time that it runs.

A task is named for its coroutine, and numbered among its creator's tasks of that name. So the name depends neither
on which task gets ahead, nor on what tasks a library starts in between.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from contextvars import ContextVar, copy_context
from typing import Any


class Branch:
    def __init__(self, path: str = "") -> None:
        self.waiting = False
        self._path = path
        self._counts: Counter[str] = Counter()
        self._forks: set[Branch] = set()

    def next_place(self, what: str) -> str:
        self._counts[what] += 1
        return f"{self._path}/{what}.{self._counts[what]}"

    @property
    def at_rest(self) -> bool:
        """Whether all is waiting. A task with live tasks of its own is taken to be awaiting those."""
        return all(fork.at_rest for fork in self._forks) if self._forks else self.waiting


branch: ContextVar[Branch | None] = ContextVar("turnkeeper_branch", default=None)


def create_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    """A loop's task factory."""
    if (parent := branch.get()) is None or options.get("context") is not None:
        return asyncio.Task(coroutine, loop=loop, **options)
    fork, context = Branch(parent.next_place(getattr(coroutine, "__name__", "task"))), copy_context()
    context.run(branch.set, fork)
    options["context"] = context
    task: asyncio.Task[Any] = asyncio.Task(coroutine, loop=loop, **options)
    parent._forks.add(fork)
    task.add_done_callback(lambda _: parent._forks.discard(fork))
    return task
