"""Removes what pruned and erased runs have left on a host and on their remotes."""

from __future__ import annotations

import itertools

from turnkeeper import queues
from turnkeeper.log import warn
from turnkeeper.plans import addresses
from turnkeeper.store.db.database import Database
from turnkeeper.store.run import pruning
from turnkeeper.store.run.pruning import Leftover
from turnkeeper_workers.coding.command import tree
from turnkeeper_workers.coding.git import checkout, locking
from turnkeeper_workers.coding.git.mirror import Mirror
from turnkeeper_workers.coding.git.program import GitError
from turnkeeper_workers.coding.git.workspace import Workspace
from turnkeeper_workers.coding.host import Host
from turnkeeper_workers.coding.relay.leftovers import run_ids_in

_BATCH = 200


def clear_away(host: Host, database: Database) -> int:
    """Returns for how many runs it has."""
    cleared: set[str] = set()
    for queue in host.queues:
        try:
            while not queues.agent_of(queue) and (batch := _next_batch(database, queue)):
                _clear_the_host(host, batch) if queues.host_of(queue) else _clear_the_remotes(host, batch)
                with database.one_write() as connection:
                    pruning.settle(connection, queue, [each.run_id for each in batch])
                cleared |= {each.run_id for each in batch}
        except GitError as error:
            warn("Some refs of pruned runs stay for now", error)
    return len(cleared)


def repos_mirrored_in(host: Host, database: Database) -> list[str]:
    """For `prune` itself, which has no list of allowed repositories: those that this home has worked on."""
    with database.connect() as connection:
        urls = pruning.urls(connection)
    return [url for url in urls if Mirror(host, url).folder.exists()]


def _next_batch(database: Database, queue: str) -> list[Leftover]:
    with database.connect() as connection:
        return pruning.due(connection, queue, _BATCH)


def _clear_the_host(host: Host, batch: list[Leftover]) -> None:
    mirror = Mirror(host, batch[0].url)
    for each in batch:
        with locking.of_job(host, each.run_id):
            for where in host.spools_in(host.workspaces / each.run_id):
                where.stop.touch()
                tree.end_strays(where, where.process, host.settings.grace_seconds)
                checkout.remove(where.folder)
            checkout.remove(host.workspaces / each.run_id)
    if not mirror.folder.exists():
        return
    mirror.forget(*(f"refs/turnkeeper/{each.run_id}/" for each in batch))
    # A workspace borrows objects that no ref of the mirror need lead to.
    if not any(Workspace.borrows(host, job_id, mirror) for job_id in run_ids_in(host.workspaces)):
        mirror.git("gc", "--quiet", "--prune=1.hour.ago", ok=range(256))


def _clear_the_remotes(host: Host, batch: list[Leftover]) -> None:
    for remote, group in itertools.groupby(sorted(batch, key=lambda each: each.remote), lambda each: each.remote):
        folder = addresses.folder_of(remote)
        if folder is None or folder.exists():
            Mirror(host, batch[0].url).delete_from(remote, [f"refs/turnkeeper/{each.run_id}/*" for each in group])
