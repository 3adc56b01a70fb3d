"""Threads for users' sync code."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from turnkeeper_workers.steps import django_orm

T = TypeVar("T")
Work = tuple[Future[Any], Callable[[], Any]]

started_here: ContextVar[list[Future[Any]] | None] = ContextVar("turnkeeper_threads", default=None)
"""Where a caller that has to outwait its threads collects them."""
_IDLE_SECONDS = 60


def perform(future: Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


def _tidily(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    try:
        return function(*args, **kwargs)
    finally:
        django_orm.close_connections()


class Threads(ThreadPoolExecutor):
    """As many threads as there is work, and none that keeps the process alive: a hung tool cannot be killed."""

    def __init__(self) -> None:
        super().__init__()
        self._jobs: queue.SimpleQueue[Work] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        if (collected := started_here.get()) is not None:
            collected.append(future)
        self._jobs.put((future, partial(_tidily, fn, *args, **kwargs)))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="turnkeeper-tool", daemon=True).start()
        return future

    def _work(self) -> None:
        while True:
            try:
                perform(*self._jobs.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return
            else:
                self._idle.release()
