"""Ties the service to the start, the drain and the end of a Celery worker."""

from __future__ import annotations

import gc
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from celery import Celery, bootsteps, signals
from celery.worker import state

from turnkeeper.errors import InvalidInput, StoreUnavailable, TurnkeeperError
from turnkeeper.redaction import redact
from turnkeeper_workers.engine.locks import LocksUnavailable, open_locks
from turnkeeper_workers.worker import logs, patches, trace_export
from turnkeeper_workers.worker.broker import START_QUEUE, queue_named
from turnkeeper_workers.worker.heartbeat import Heartbeat
from turnkeeper_workers.worker.reconnecting import StalledConsumer
from turnkeeper_workers.worker.service import Service
from turnkeeper_workers.worker.stickiness import Stickiness

log = logging.getLogger("turnkeeper")


def attach(app: Celery, service: Service) -> None:
    def declare_queues(instance: Any, **_: Any) -> None:
        """Before `-Q` and `-X` are applied, so that they can name these."""
        if instance.app is app:
            declare(app, service)

    def end(sender: Any, **_: Any) -> None:
        if getattr(sender, "app", app) is app:  # A pool's child names itself with a string.
            service.close()

    class Turnkeeper(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.components:Pool",)

        def __init__(self, worker: Any, **_: Any) -> None:
            self.queues = _consumed_queues(app, service)
            self.enabled = bool(self.queues) or START_QUEUE in app.amqp.queues.consume_from
            if self.enabled:
                service.begin()
                service.note_version()
                if service.log_format == "json":
                    logs.format_as_json()
                _check(service, worker)
                trace_export.warn_of_missing_exporters()
                self.beat = _heartbeat(service, worker)
                if service.agents and Stickiness.suits(app, worker):
                    service.route, service.has_own_queue = Stickiness(worker, service.id).route, True
                patches.apply(worker)
                signals.worker_shutting_down.connect(self.drain, weak=False)

        def start(self, worker: Any) -> None:
            if app.main == "turnkeeper":  # A host app's interpreter is not ours to tune.
                _collect_garbage_less_often()
            service.serve(self.queues, worker.concurrency, StalledConsumer(worker).notice, self.beat)
            log.info(
                "Turnkeeper worker %s runs: %s",
                service.id,
                ", ".join([*service.catalog.names, *service.catalog.host.repos]),
            )

        def drain(self, how: str = "Warm", **_: Any) -> None:
            if not service.flags.draining:
                threading.Thread(target=self._hurry_if_cold, name="turnkeeper-drain", daemon=True).start()
            service.flags.drain(service.settings.shutdown_seconds if how == "Warm" else 0)

        def close(self, worker: Any) -> None:
            self.drain()  # A shutdown by remote control sends no signal.

        def _hurry_if_cold(self) -> None:
            """A second Ctrl-C waits for the pool before it sends its signal."""
            while state.should_terminate is None:
                time.sleep(0.2)
            service.flags.drain(0)

    app.steps["worker"].add(Turnkeeper)
    signals.celeryd_init.connect(declare_queues, weak=False)
    # Not in the step's `stop`, which comes before the pool has drained.
    signals.worker_shutdown.connect(end, weak=False)
    signals.worker_process_shutdown.connect(end, weak=False)


def declare(app: Celery, service: Service) -> None:
    for name in (START_QUEUE, *service.queues):
        app.amqp.queues.select_add(queue_named(name))


def _consumed_queues(app: Celery, service: Service) -> list[str]:
    """`-Q turnkeeper` stands for the queues of all this worker's agents, unless one of those is named too."""
    queues = app.amqp.queues
    if START_QUEUE in queues.consume_from and not set(service.queues) & set(queues.consume_from):
        for name in service.queues:
            queues.select_add(queue_named(name))
    return [name for name in service.queues if name in queues.consume_from]


def _check(service: Service, worker: Any) -> None:
    """Refuse to start on what waiting cannot mend."""
    try:
        if (pool := worker.pool_cls.__module__.rpartition(".")[2]) in ("gevent", "eventlet"):
            raise InvalidInput(
                f"On the {pool} pool, SIGTERM cannot suspend runs. Use -P threads, which also holds hundreds of "
                "turns, or keep this worker to the app's own queues, as with -Q celery."
            )
        for adapter in {config.adapter for config in service.agents.values()}:
            adapter.check()
        for check in (open_locks(service.settings).check, service.database.check_schema, lambda: _check_blobs(service)):
            try:
                check()
            except (StoreUnavailable, LocksUnavailable) as error:
                log.warning("%s. The worker starts, and waits for it.", redact(str(error)))
    except TurnkeeperError as error:
        raise SystemExit(f"Turnkeeper cannot start: {error}") from None


def _check_blobs(service: Service) -> None:
    if store := service.database.vault.blobs.store:
        store.has("turnkeeper")


def _heartbeat(service: Service, worker: Any) -> Callable[[], None]:
    if not service.settings.heartbeat_file or service.only:
        return lambda: None
    try:
        return Heartbeat(service.settings.heartbeat_file, worker).beat
    except InvalidInput as error:
        raise SystemExit(f"Turnkeeper cannot start: {error}") from None


def _collect_garbage_less_often() -> None:
    """At Python's defaults, the collector spends a tenth of a turn's CPU on objects that are there to stay."""
    gc.collect()
    gc.freeze()
    # The turns in flight during a young collection are then old, and only a full one frees them. Python puts that off
    # until the old objects are a quarter more than the last full one found, so the frozen ones must not be counted.
    gc.collect()
    gc.set_threshold(20_000, 10, 1)
