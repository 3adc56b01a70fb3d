"""How a worker answers the remote controls that Flower sends."""

from __future__ import annotations

import logging
import time
from typing import Any

from celery.worker import control
from celery.worker.request import Request

LAPSE_SECONDS = 30.0
"""Flower asks for events every five."""

log = logging.getLogger("turnkeeper")


class TurnRequest(Request):  # type: ignore[misc]
    def terminate(self, pool: Any, signal: Any = None) -> None:
        """Killing a turn would not stop its run: it would only make another worker repeat the calls in flight."""
        run_id = self.kwargs.get("run_id")
        message = "Terminating a task does not stop its run. To stop this one: turnkeeper cancel %s"
        log.warning(message, run_id, extra={"run_id": run_id})


class TaskEvents:
    """Task events cost CPU, and Flower turns them on but never off. They lapse when it has stopped asking."""

    def __init__(self, worker: Any) -> None:
        self._worker = worker
        self._asked_at: float | None = None
        control.Panel.data["enable_events"] = self._enable_events

    def lapse_if_gone(self) -> None:
        if self._asked_at is None or time.monotonic() - self._asked_at < LAPSE_SECONDS:
            return
        if events := self._worker.consumer.event_dispatcher:
            self._asked_at = None
            if events.groups:  # A worker that was started with -E has none, and sends everything.
                events.groups.discard("task")
                log.info("Nothing has asked for task events lately, so they are off")

    def _enable_events(self, state: Any) -> Any:
        self._asked_at = time.monotonic()
        return control.enable_events(state)
