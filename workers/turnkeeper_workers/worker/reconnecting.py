"""Keeps a worker alive and consuming when its broker goes away and comes back."""

from __future__ import annotations

import logging
import time
import weakref
from collections.abc import Callable, Iterator
from functools import cache, wraps
from typing import Any

from celery.worker import state
from kombu.transport import redis, virtual

_DEAF_SECONDS = 5.0

log = logging.getLogger("turnkeeper")


@cache
def survive_redis_restarts() -> None:
    """Kombu settles a message on the channel that delivered it, and crashes the worker if that one was closed.

    The message stays in Redis's unacknowledged set and is delivered again, as after any lost connection.
    """

    def guarded(method: Callable[..., Any], fallback: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def guard(qos: Any, *args: Any, **kwargs: Any) -> Any:
            connection = qos.channel.connection
            if connection is None or connection.client is None:
                return fallback(qos, *args[:1])
            return method(qos, *args, **kwargs)

        return guard

    redis.QoS.ack = guarded(redis.QoS.ack, virtual.QoS.ack)
    redis.QoS.reject = guarded(redis.QoS.reject, virtual.QoS.ack)
    redis.QoS.restore_unacked = guarded(redis.QoS.restore_unacked, lambda qos, *_: qos._delivered.clear())
    state.reserved_requests.__class__ = state.active_requests.__class__ = _Requests


class _Requests(weakref.WeakSet[Any]):
    """Celery goes through its sets of requests as it reconnects, and dies if a pool's thread ends one meanwhile."""

    def __iter__(self) -> Iterator[Any]:
        references = vars(self)["data"].copy()
        return (request for reference in references if (request := reference()) is not None)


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
