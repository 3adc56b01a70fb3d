"""Every patch to Celery and kombu, with its reason. docs/operations.md lists them for users."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from typing import Any

from celery.utils.log import LoggingProxy
from celery.worker import state
from kombu.transport import redis, virtual


def apply(worker: Any) -> None:
    """Apply the patches that this worker needs. Each holds for the whole process, and so for a host app's tasks."""
    give_redirected_streams_a_descriptor()
    broker, pool = worker.app.connection_for_read(), worker.pool_cls.__module__
    if broker.transport.driver_type == "redis" and broker.transport_options.get("ack_emulation", True):
        guard_closed_channels()
    if broker.transport.driver_type == "amqp":
        reconnect_after_channel_errors(worker.app)
    # Without an event loop, a prefork pool collects its results in a thread.
    if pool == "celery.concurrency.thread" or (pool == "celery.concurrency.prefork" and not worker.use_eventloop):
        iterate_over_copies_of_requests()


def give_redirected_streams_a_descriptor() -> None:
    """Celery replaces `sys.stderr` with an object that no subprocess can inherit, and a stdio MCP server has to."""
    LoggingProxy.fileno = lambda _: 2


def reconnect_after_channel_errors(app: Any) -> None:
    """RabbitMQ closes the channel of a turn that outlasts its consumer time-out, and Celery would then exit."""
    app.conf.broker_channel_error_retry = True


@cache
def guard_closed_channels() -> None:
    """Kombu's ack emulation settles a message on the channel that delivered it, even one that it has closed.

    That raises an AttributeError, so a restart of Redis would end each worker that has a turn in flight. With the
    guard, the message stays in Redis's unacknowledged set and is delivered again, as after any lost connection.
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


def iterate_over_copies_of_requests() -> None:
    """Celery goes through its sets of requests as it reconnects or shuts down, and dies if a thread changes one."""
    # Celery has bound the sets' `add` and `discard` at import, so they can be neither replaced nor given a lock.
    state.reserved_requests.__class__ = state.active_requests.__class__ = _Requests


class _Requests(weakref.WeakSet[Any]):
    def __iter__(self) -> Iterator[Any]:
        while True:
            with suppress(RuntimeError):  # The set changed while it was copied.
                return iter([*super().__iter__()])
