"""The two ways to get a Celery app that runs agents."""

from __future__ import annotations

import inspect
import os
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from celery import Celery

from turnkeeper import redis_urls
from turnkeeper.errors import InvalidInput
from turnkeeper.plans import reading
from turnkeeper.settings import Settings
from turnkeeper_workers.kinds.config import by_name
from turnkeeper_workers.worker import lifecycle, memory_transport, tasks
from turnkeeper_workers.worker.broker import SOCKET_TIMEOUTS, START_QUEUE
from turnkeeper_workers.worker.catalog import Catalog
from turnkeeper_workers.worker.service import Service

services: weakref.WeakKeyDictionary[Celery, Service] = weakref.WeakKeyDictionary()


def create_app(
    agents: Iterable[object] = (),
    *,
    plans: Iterable[reading.PlanSource] = (),
    allow_repos: Iterable[str | os.PathLike[str]] = (),
    hooks: Mapping[str, str] | None = None,
    settings: Settings | None = None,
) -> Celery:
    """A Celery app for agents and workflows: `celery -A agents worker`. It connects to nothing until it is run."""
    settings = settings or Settings()
    return install(new_app(settings), agents, plans=plans, allow_repos=allow_repos, hooks=hooks, settings=settings)


def install(
    app: Celery,
    agents: Iterable[object] = (),
    *,
    plans: Iterable[reading.PlanSource] = (),
    allow_repos: Iterable[str | os.PathLike[str]] = (),
    hooks: Mapping[str, str] | None = None,
    settings: Settings | None = None,
) -> Celery:
    """Add Turnkeeper's tasks and queues to an app. Its configuration and its own tasks stay as they are."""
    if app in services:
        raise InvalidInput("Turnkeeper is already installed in this app. Give all agents to one call of install.")
    configs = {name: replace(each, hooks={**(hooks or {}), **each.hooks}) for name, each in by_name(agents).items()}
    if isinstance(plans, str) or isinstance(allow_repos, str):
        raise InvalidInput("`plans` and `allow_repos` are lists. Put the one item in brackets.")
    catalog = Catalog(settings or Settings(), configs, [*map(reading.read, plans)], list(allow_repos), hooks or {})
    return serve(app, catalog, _importing_module()).app


def serve(app: Celery, catalog: Catalog, sources: list[str]) -> Service:
    service = services[app] = Service(app, catalog, sources)
    tasks.register(app, service)
    lifecycle.attach(app, service)
    return service


def new_app(settings: Settings, *, private: bool = False) -> Celery:
    """With `private`, or in embedded mode, its messages stay inside the process."""
    url = None if private else settings.broker_url or settings.redis_url
    broker: dict[str, Any] = {
        "broker_url": "memory://localhost",
        "broker_transport": memory_transport.TRANSPORT,
        "worker_enable_remote_control": False,
    }
    if url:
        # Without the emulation, a Redis restart cannot kill the worker, and a hop is two round trips shorter.
        options = {"ack_emulation": False, **SOCKET_TIMEOUTS}
        broker = {"broker_url": redis_urls.verified(url.get_secret_value()), "broker_transport_options": options}
    # These two win over a CELERY_BROKER_URL that is in the environment for another app's sake.
    broker["broker_read_url"] = broker["broker_write_url"] = broker["broker_url"]
    app = Celery("turnkeeper", set_as_current=False)
    app.conf.update(
        broker,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        task_default_queue=START_QUEUE,
        worker_pool="threads",
        worker_concurrency=settings.concurrency,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


def _importing_module() -> list[str]:
    """The source of the module whose import led here. Importing it again registers the same agents."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    names = frame.f_globals if frame else {}
    source = names.get("__file__") if names.get("__name__") == "__main__" else names.get("__name__")
    return [source] if source else []
