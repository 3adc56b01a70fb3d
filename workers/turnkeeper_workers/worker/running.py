"""Starts a Celery worker for the command line."""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from celery import signals
from celery.beat import EmbeddedService
from celery.worker import state

from turnkeeper.plans.reading import is_plan
from turnkeeper.settings import Settings
from turnkeeper_workers.worker import lifecycle, logs
from turnkeeper_workers.worker.app import new_app, serve, services
from turnkeeper_workers.worker.catalog import Catalog
from turnkeeper_workers.worker.service import Service
from turnkeeper_workers.worker.sources import Loaded


def service_for(
    loaded: Loaded, sources: list[str], settings: Settings, repos: Sequence[str] = (), *, private: bool = False
) -> Service:
    """The source's own app if it has made one for just these agents, or else a new one."""
    own = [services[app] for app in loaded.apps if services[app].agents.keys() == loaded.agents.keys()]
    if own and not (private or repos or loaded.plans):
        return own[0]
    theirs = [services[app].catalog for app in loaded.apps]
    plans = [*loaded.plans, *(file for each in theirs for file in each.plans)]
    allowed = [*repos, *(url for each in theirs for url in each.host.repos)]
    catalog = Catalog(settings, loaded.agents, plans, allowed, theirs[0].hooks if theirs else {})
    service = serve(new_app(settings, private=private), catalog, [each for each in sources if not is_plan(each)])
    service.discover = True
    return service


def work(service: Service, concurrency: int | None, pool: str | None, log_level: str, beat: bool) -> int:
    """Run until told to stop, and return the exit code."""
    app = service.app
    app.set_default()
    if service.log_format == "json":
        logs.format_as_json()
    if pool == "prefork":
        concurrency = concurrency or os.cpu_count()
    worker = app.Worker(
        hostname=f"turnkeeper-{os.getpid()}@{socket.gethostname()}",
        concurrency=concurrency,
        pool_cls=pool,
        loglevel=log_level,
        quiet=True,
        without_mingle=True,
        without_gossip=True,
    )
    if beat:
        # In a thread, since embedded mode's broker does not reach another process, and with no file to share.
        scheduler = EmbeddedService(app, thread=True, scheduler_cls="celery.beat:Scheduler")
        signals.worker_ready.connect(lambda **_: scheduler.start(), weak=False)
    worker.start()
    return int(worker.exitcode or 0)


@contextmanager
def working_in_background(service: Service) -> Iterator[threading.Thread]:
    """A worker in a thread, which leaves the terminal and the signals to the caller. It drains on the way out."""
    app = service.app
    app.set_default()
    lifecycle.declare(app, service)
    worker = app.WorkController(without_mingle=True, without_gossip=True, without_heartbeat=True)
    thread = threading.Thread(target=worker.start, name="turnkeeper-worker", daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        service.flags.drain(service.settings.shutdown_seconds)
        state.should_stop = 0
        thread.join()
        state.should_stop = None
