"""Removes the workspaces of jobs that moved to another host, or were cancelled, while this one was away."""

from __future__ import annotations

import re
from pathlib import Path

from turnkeeper import queues
from turnkeeper.log import warn
from turnkeeper.store.coding import hosts
from turnkeeper.store.db.database import Database
from turnkeeper_workers.coding.git import checkout, config_files, locking
from turnkeeper_workers.coding.git.program import GitError
from turnkeeper_workers.coding.git.workspace import Workspace
from turnkeeper_workers.coding.host import Host

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def run_ids_in(folder: Path) -> list[str]:
    return [each.name for each in folder.iterdir() if _ID.fullmatch(each.name)] if folder.is_dir() else []


def sweep(host: Host, database: Database) -> None:
    for job_id in _superseded(host, database, run_ids_in(host.workspaces)):
        with locking.of_job(host, job_id) as lock:
            if _superseded(host, database, [job_id]) and not host.spools_in(host.workspaces / job_id):
                _remove(host, job_id, lock)


def _superseded(host: Host, database: Database, job_ids: list[str]) -> list[str]:
    if not job_ids:
        return []
    with database.connect() as connection:
        return [job.id for job in hosts.whereabouts(connection, job_ids) if queues.host_of(job.queue) != host.id]


def _remove(host: Host, job_id: str, lock: int) -> None:
    try:
        if (workspace := Workspace.found(host, job_id, [lock])) and workspace.folder.exists():
            config_files.unlock(workspace.git)
            for commit in workspace.rescue():
                workspace.keep(commit)
    except GitError as error:
        warn(f"The superseded workspace of job {job_id} stays, since its work could not be kept", error)
    else:
        checkout.remove(host.workspaces / job_id)
