"""The Celery tasks. Their options are set per task, so a host app's defaults do not reach them."""

from __future__ import annotations

import base64
import json
import logging
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeVar

import sqlalchemy as sa
from billiard import current_process
from celery import Celery
from celery.backends.base import DisabledBackend
from celery.exceptions import Reject
from celery.worker.request import Request

from turnkeeper import starts, tracing
from turnkeeper.encoding import dumps
from turnkeeper.errors import StoreUnavailable
from turnkeeper.settings import Settings, keys_of
from turnkeeper.store.fleet import hooks, schedules
from turnkeeper.store.thread import starting
from turnkeeper.store.turn.claims import Ticket
from turnkeeper_workers.engine.db_retry import retry_in_outage
from turnkeeper_workers.worker.broker import HOOK_DONE_TASK, START_TASK, TICK_TASK, TURN_TASK
from turnkeeper_workers.worker.service import Service

T = TypeVar("T")

# Celery reads None and 0 as "use the app's limit". The engine keeps time limits of its own.
_NO_LIMIT = 365 * 24 * 3600
_OPTIONS = {"shared": False, "acks_late": True, "rate_limit": 0, "time_limit": _NO_LIMIT, "soft_time_limit": _NO_LIMIT}

log = logging.getLogger("turnkeeper")


class TurnRequest(Request):  # type: ignore[misc]
    def terminate(self, pool: Any, signal: Any = None) -> None:
        """Killing a turn would not stop its run: it would only make another worker repeat the calls in flight."""
        run_id = self.kwargs.get("run_id")
        message = "Terminating a task does not stop its run. To stop this one: turnkeeper cancel %s"
        log.warning(message, run_id, extra={"run_id": run_id})


def seal_start(settings: Settings, start: dict[str, Any]) -> list[str]:
    """A schedule's prompt and options go through the broker."""
    keys = keys_of(settings)
    return [keys.first, base64.b64encode(keys.encrypt(dumps(start).encode(), TICK_TASK)).decode()]


def register(app: Celery, service: Service) -> None:
    def stored(write: Callable[[sa.Connection], T]) -> T:
        def attempt() -> T:
            with service.database.transaction() as connection:
                return write(connection)

        try:
            return retry_in_outage(attempt, give_up=lambda: service.flags.draining)
        except StoreUnavailable as error:
            raise Reject(error, requeue=True) from None

    def turn(name: str, run_id: str, step: int, epoch: int, **_later: Any) -> str:
        """Take one turn of a run."""
        with _outlasting_sigterm():
            return service.engine.take_turn(Ticket(run_id, epoch, name, step))

    def start(task: Any, name: str, prompt: starts.Prompt = None, **options: Any) -> str:
        """Store a run for a producer that has only the broker. The task's id becomes the run's."""
        new = replace(starts.agent_run(name, prompt, **options), id=_run_id(task.request.id))
        with tracing.continuing(task.request.get("traceparent")):
            return stored(lambda connection: starting.start(connection, new).id)

    def tick(schedule: str, at: float, overlap: bool, **start: Any) -> str:
        """Start a schedule's run, once for each tick however many beats send it."""
        if "sealed" in start:
            key_id, sealed = start["sealed"]
            start = json.loads(service.database.vault.keys.decrypt(key_id, base64.b64decode(sealed), TICK_TASK))
        new = starts.agent_run(start["name"], start["prompt"], **start["options"])
        return stored(
            lambda connection: schedules.tick(connection, schedule, datetime.fromtimestamp(at, UTC), new, overlap)
        )

    def hook_done(run_id: str, seq: int, occasion: str) -> None:
        """Note that a hook has succeeded, so that it is not sent again."""
        stored(lambda connection: hooks.settle(connection, run_id, seq, occasion))

    # A turn stores no result, so it need not depend on a host app's backend, which Celery would open in each thread.
    no_backend = cached_property(lambda _: DisabledBackend(app))
    app.task(turn, name=TURN_TASK, ignore_result=True, backend=no_backend, Request=TurnRequest, **_OPTIONS)
    storing = {"reject_on_worker_lost": True, **_OPTIONS}
    app.task(start, name=START_TASK, bind=True, **storing)
    app.task(tick, name=TICK_TASK, ignore_result=True, **storing)
    app.task(hook_done, name=HOOK_DONE_TASK, ignore_result=True, **storing)


@contextmanager
def _outlasting_sigterm() -> Iterator[None]:
    """systemd sends SIGTERM to a prefork pool's children too. The parent's drain is what ends their turns."""
    if threading.current_thread() is not threading.main_thread() or current_process().name == "MainProcess":
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _run_id(task_id: str | None) -> str:
    try:
        return str(uuid.UUID(task_id)) if task_id else starts.new_id()
    except ValueError:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, str(task_id)))
