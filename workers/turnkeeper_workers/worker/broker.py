"""Sends tickets as Celery tasks."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from celery import Celery
from kombu import Exchange, Producer, Queue

from turnkeeper.log import warn
from turnkeeper.store.fleet.hooks import HookCall
from turnkeeper.store.turn.claims import Ticket

T = TypeVar("T")

TURN_TASK = "turnkeeper.turn"
START_TASK = "turnkeeper.start"
TICK_TASK = "turnkeeper.tick"
HOOK_DONE_TASK = "turnkeeper.hook_done"
START_QUEUE = "turnkeeper"
SOCKET_TIMEOUTS = {"socket_timeout": 5, "socket_connect_timeout": 3, "socket_keepalive": True}
_REST_SECONDS = 0.5


@cache
def queue_named(name: str) -> Queue:
    return Queue(name, Exchange(name), routing_key=name)


def is_redis(app: Celery) -> bool:
    return bool(app.connection_for_write().transport.driver_type == "redis")


class CeleryBroker:
    """It has a connection of its own, with time-outs that the host app may not have, and skips the app's routes."""

    def __init__(self, app: Celery) -> None:
        self._app = app
        self._lock = threading.Lock()
        self._producer: Producer | None = None
        self._failed_at = float("-inf")

    def publish(self, tickets: list[Ticket]) -> None:
        for ticket in tickets:
            self._use(lambda producer: self._send(producer, ticket))  # noqa: B023 (called before the loop goes on)

    def call_hook(self, call: HookCall) -> None:
        """Unlike a ticket, it goes where the app's routes send its task."""
        done = self._app.signature(HOOK_DONE_TASK, call[:3], immutable=True, queue=START_QUEUE)
        arguments = {"run_id": call.run_id, "occasion": call.occasion, "status": call.status}
        options = {"link": done, "retry": False, "ignore_result": True}
        self._use(lambda producer: self._app.send_task(call.task, kwargs=arguments, producer=producer, **options))

    def drop(self, queue: str) -> None:
        if is_redis(self._app):  # No other has workers' own queues.
            self._use(lambda producer: producer.channel.queue_purge(queue))

    def size(self, queue: str) -> int | None:
        return self._use(lambda producer: int(queue_named(queue)(producer.channel).queue_declare().message_count))

    def _send(self, producer: Producer, ticket: Ticket) -> None:
        arguments = {"name": ticket.name, "run_id": ticket.run_id, "step": ticket.step, "epoch": ticket.epoch}
        amqp = self._app.amqp
        message = amqp.create_task_message(
            str(uuid.uuid4()),
            TURN_TASK,
            (),
            arguments,
            ignore_result=True,
            argsrepr="()",
            kwargsrepr=repr(arguments),
        )
        amqp.send_task_message(
            producer, TURN_TASK, message, queue=queue_named(ticket.queue), declare=[], retry=False, headers={}
        )

    def _use(self, action: Callable[[Producer], T]) -> T | None:
        with self._lock:
            # In an outage, one turn waits for the time-out and the others drop their tickets at once.
            while time.monotonic() - self._failed_at >= _REST_SECONDS:
                was_open = self._producer is not None
                try:
                    self._producer = self._producer or self._connect()
                    return action(self._producer)
                except Exception as error:
                    self._disconnect()
                    if not was_open:
                        self._failed_at = time.monotonic()
                        warn("Cannot reach the broker; runs go on when it is back", error)
            return None

    def _connect(self) -> Any:
        connection = self._app.connection_for_write(transport_options=SOCKET_TIMEOUTS)
        connection.connect()
        return Producer(connection.channel(), auto_declare=False)

    def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            with suppress(Exception):
                producer.connection.collect()
