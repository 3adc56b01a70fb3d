"""Reconnects a worker whose broker has stopped delivering."""

from __future__ import annotations

import logging
import time
from typing import Any

from celery.worker import state

_DEAF_SECONDS = 5.0

log = logging.getLogger("turnkeeper")


class StalledConsumer:
    """Notices a consumer that has room and gets nothing, though its queues hold tickets, and reconnects it."""

    def __init__(self, worker: Any) -> None:
        self._worker = worker
        self._accepted = 0
        self._heard_at = time.monotonic()

    def notice(self, untouched: list[str]) -> None:
        consumer, accepted = self._worker.consumer, state.all_total_count[0]
        subscribed = consumer.connection and consumer.task_consumer
        wanted = subscribed and any(consumer.task_consumer.consuming_from(queue) for queue in untouched)
        has_room = wanted and len(state.reserved_requests) < min(self._worker.concurrency, consumer.qos.value or 10**9)
        if not has_room or accepted != self._accepted:
            self._accepted, self._heard_at = accepted, time.monotonic()
        elif time.monotonic() - self._heard_at >= _DEAF_SECONDS and consumer.hub:
            log.warning("Turns are due and this worker gets none, so it reconnects to the broker")
            self._heard_at = time.monotonic()
            consumer.call_soon(_hang_up, consumer, consumer.connection)


def _hang_up(consumer: Any, connection: Any) -> None:
    if consumer.connection is connection:
        raise ConnectionResetError("the broker has stopped delivering")
