"""The event loop that a process's turns share, and the watchdog that notices when something blocks it."""

from __future__ import annotations

import asyncio
import logging
import selectors
import sys
import threading
import time
import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

from turnkeeper_workers.engine.turn import loop_is_idle
from turnkeeper_workers.steps import task_tree
from turnkeeper_workers.steps.streaming import Pacer
from turnkeeper_workers.steps.thread_pool import Threads

BLOCKED_BY_A_TOOL_SECONDS = 2.0
BLOCKED_SECONDS = 10.0
"""Other code gets longer, since a first import can take seconds."""
_TICK_SECONDS = 0.25

log = logging.getLogger("turnkeeper")


class Label(NamedTuple):
    run_id: str
    call: str
    """Such as: tool "refund"."""


@dataclass
class Blockage:
    since: float
    label: Label | None
    where: str


class _Selector(selectors.DefaultSelector):
    """Tells group commit when the loop has run out of work."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            return super().select(timeout)
        loop_is_idle.set()
        ready = super().select(timeout)
        loop_is_idle.clear()
        return ready


class Loop:
    def __init__(self, threads: Threads) -> None:
        self.threads = threads
        self.loop = asyncio.SelectorEventLoop(_Selector())
        self.loop.set_default_executor(threads)
        self.loop.set_task_factory(task_tree.create_task)
        self.pacer = Pacer(self.loop)
        self.labels: weakref.WeakKeyDictionary[asyncio.Task[Any], Label] = weakref.WeakKeyDictionary()
        self.blockage: Blockage | None = None
        self._answered = True
        self._suspect: asyncio.Task[Any] | None = None
        self._ticks = 0
        self._thread = threading.Thread(target=self._run, name="turnkeeper-loop", daemon=True)
        self._thread.start()

    def watch_once(self) -> None:
        """A busy loop is late too. A blocked one is late and still in the same task."""
        task = asyncio.current_task(self.loop)
        if self._answered:
            self._answered = False
            self.loop.call_soon_threadsafe(self._answer)
        elif task is self._suspect:
            # Counted in ticks, so that time in which the whole process stood still does not count.
            self._ticks += 1
            label = self.labels.get(task) if task else None
            seconds = self._ticks * _TICK_SECONDS
            if self.blockage is None and seconds >= (BLOCKED_BY_A_TOOL_SECONDS if label else BLOCKED_SECONDS):
                self._report(Blockage(time.monotonic() - seconds, label, self._where()))
            return
        self._suspect, self._ticks, self.blockage = task, 0, None

    def _answer(self) -> None:
        self._answered = True

    def _report(self, blockage: Blockage) -> None:
        self.blockage = blockage
        culprit = f"The {blockage.label.call} of run {blockage.label.run_id}" if blockage.label else "Async code"
        log.warning(
            "%s is blocking the event loop at %s. New turns get a fresh loop; those already on this one wait. "
            "Make it a plain `def`, or await what it waits for.",
            culprit,
            blockage.where,
        )

    def _where(self) -> str:
        frame = sys._current_frames().get(self._thread.ident or 0)
        return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "an unknown place"

    def _run(self) -> None:
        while True:
            try:
                self.loop.run_forever()
                return loop_is_idle.set()
            except (SystemExit, KeyboardInterrupt):
                continue  # A tool called sys.exit(). Its task has the exception, and only its run fails.


class Loops:
    def __init__(self) -> None:
        self.threads = Threads()
        self.home = Loop(self.threads)
        self._loops = [self.home]
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="turnkeeper-watchdog", daemon=True).start()

    def pick(self) -> Loop:
        """The first loop that moves. Going back to the home loop keeps users' loop-bound pools working."""
        with self._lock:
            if all(loop.blockage for loop in self._loops):
                self._loops.append(Loop(self.threads))
            return next((loop for loop in self._loops if not loop.blockage), self._loops[-1])

    @property
    def are_several(self) -> bool:
        return len(self._loops) > 1

    def close(self) -> None:
        self._closed.set()
        for each in self._loops:
            each.loop.call_soon_threadsafe(each.loop.stop)

    def _watch(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            for loop in list(self._loops):
                loop.watch_once()
