"""Sends an agent's next turn back to the worker that has its sessions open, or its history parsed and a free slot."""

from __future__ import annotations

from typing import Any

from celery import Celery
from celery.worker import state
from kombu import Queue

from turnkeeper import queues
from turnkeeper.store.turn.claims import Ticket
from turnkeeper_workers.worker.broker import is_redis


class Stickiness:
    """A ticket that is not claimed from the worker's own queue is replaced in its agent's, as any lost one is."""

    def __init__(self, worker: Any, worker_id: str) -> None:
        self._worker = worker
        self._own = queues.of_worker(worker_id)
        # Declaring it would leave a binding in Redis for ever. A list needs none, and vanishes when it is empty.
        worker.app.amqp.queues.select_add(Queue(self._own, routing_key=self._own, no_declare=True))

    @staticmethod
    def suits(app: Celery, worker: Any) -> bool:
        """The children of a pool share no memory."""
        return worker.pool_cls.__module__ in ("celery.concurrency.thread", "celery.concurrency.solo") and is_redis(app)

    def route(self, ticket: Ticket) -> Ticket:
        """A full worker leaves the run to the others, and to the tickets that are already waiting."""
        consumer = self._worker.consumer.task_consumer
        # In a host app, a slot that is free now may go to a long task of the app's own.
        has_room = self._worker.app.main == "turnkeeper" and len(state.reserved_requests) < self._worker.concurrency
        is_wanted = consumer and (has_room or ticket.holder)
        if is_wanted and queues.agent_of(ticket.queue) and all(map(consumer.consuming_from, (ticket.queue, self._own))):
            return ticket._replace(queue=self._own)
        return ticket
