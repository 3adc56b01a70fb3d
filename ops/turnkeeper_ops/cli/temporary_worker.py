"""Takes the few turns that a `merge` or a `cancel` needs, if they are due on this host and no worker takes them."""

from __future__ import annotations

import math
import time
from collections.abc import Collection
from contextlib import ExitStack

from turnkeeper import Client, Run, Status, kinds, queues, spool
from turnkeeper.store.coding import hosts, jobs
from turnkeeper.store.fleet import workers
from turnkeeper.store.run import runs
from turnkeeper.store.run.filters import Only

_PATIENCE_SECONDS = 2.0
"""A worker that has the queue may be a `turnkeeper run`, which serves only its own run."""
_LOOK_SECONDS = 0.1
CLEAN_UP_SECONDS = 60


def is_on_this_host(client: Client, run_ids: Collection[str]) -> bool:
    return bool(_here(client, run_ids))


def clean_up(client: Client, run_id: str) -> None:
    """After a cancel of one job."""
    with client._database.connect() as connection:
        tree = [run_id, *(row.id for row in runs.descendants(connection, run_id, live=True))]
    if is_on_this_host(client, tree):
        see_through(client, client.get(run_id), tree, CLEAN_UP_SECONDS)


def see_through(client: Client, run: Run, run_ids: Collection[str], timeout: float | None) -> None:
    """Wait until the run has ended or stands still."""
    began = time.monotonic()
    with ExitStack() as stack:
        is_standing_in = False
        while not (run.status.ended or run.status == Status.BLOCKED):
            waited = time.monotonic() - began
            if waited > (math.inf if timeout is None else timeout):
                return
            with client._database.connect() as connection:
                served = workers.slots_by_queue(workers.alive(connection))
                whereabouts = hosts.whereabouts(connection, run_ids)
            live = [each for each in whereabouts if not each.has_ended]
            due = [each for each in live if each.queue not in served or (each.ready_seconds or 0) > _PATIENCE_SECONDS]
            if due and not is_standing_in and (here := _here(client, run_ids)):
                is_standing_in = True
                _stand_in(stack, client, here, Only(frozenset(run_ids), frozenset(filter(None, [run.parent_id]))))
            elif not is_standing_in and timeout is None and any(each.queue not in served for each in due):
                run.refresh()
                return
            run.wait(_LOOK_SECONDS)
        # Its plan hears of it in a turn of its own.
        while is_standing_in and run.parent_id and time.monotonic() - began < (timeout or math.inf):
            parent = client.get(run.parent_id)
            if not kinds.of(parent).has_jobs or parent.status not in (Status.QUEUED, Status.RUNNING) or parent.reason:
                break
            parent.wait(_LOOK_SECONDS)


def _here(client: Client, run_ids: Collection[str]) -> list[str]:
    host = spool.take(client._database.settings.home / "host")
    with client._database.connect() as connection:
        found = hosts.whereabouts(connection, run_ids)
    return [each.id for each in found if not each.has_ended and queues.host_of(each.queue) == host]


def _stand_in(stack: ExitStack, client: Client, run_ids: list[str], only: Only) -> None:
    from turnkeeper_workers.worker import running
    from turnkeeper_workers.worker.sources import Loaded

    with client._database.connect() as connection:
        repos = [url for run_id in run_ids for url in jobs.repos_of(connection, run_id)]
    service = running.service_for(Loaded(), [], client._database.settings, repos, private=True)
    service.only = only
    stack.enter_context(running.working_in_background(service))
