"""The two Celery tasks. Their options are set per task, so a host app's defaults do not reach them."""

from __future__ import annotations

import uuid
from dataclasses import replace
from typing import Any

from celery import Celery
from celery.exceptions import Reject

from turnkeeper import starts
from turnkeeper.errors import StoreUnavailable
from turnkeeper.store import runs
from turnkeeper.store.turns import Ticket
from turnkeeper_workers.engine.patience import patiently
from turnkeeper_workers.worker.broker import START_QUEUE, START_TASK, TURN_TASK
from turnkeeper_workers.worker.service import Service

# Celery reads None and 0 as "use the app's limit". The engine keeps time limits of its own.
_NO_LIMIT = 365 * 24 * 3600
_OPTIONS = {"shared": False, "acks_late": True, "rate_limit": 0, "time_limit": _NO_LIMIT, "soft_time_limit": _NO_LIMIT}


def register(app: Celery, service: Service) -> None:
    def turn(name: str, run_id: str, step: int, epoch: int, **_later: Any) -> str:
        """Take one turn of a run."""
        return service.engine.take_turn(Ticket(run_id, epoch, name, step, runs.queue_for("agent", name)))

    def start(task: Any, name: str, prompt: starts.Prompt = None, **options: Any) -> str:
        """Store a run for a producer that has only the broker. The task's id becomes the run's."""
        new = replace(starts.agent_run(name, prompt, **options), id=_run_id(task.request.id))

        def create() -> str:
            with service.database.transaction() as connection:
                return runs.create(connection, new).id

        try:
            return patiently(create, give_up=lambda: service.pulse.draining)
        except StoreUnavailable as error:
            raise Reject(error, requeue=True) from None

    app.task(turn, name=TURN_TASK, ignore_result=True, **_OPTIONS)
    app.task(
        start,
        name=START_TASK,
        bind=True,
        queue=START_QUEUE,
        reject_on_worker_lost=True,
        **_OPTIONS,
    )


def _run_id(task_id: str | None) -> str:
    try:
        return str(uuid.UUID(task_id)) if task_id else starts.new_id()
    except ValueError:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, str(task_id)))
