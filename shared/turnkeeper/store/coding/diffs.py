"""The diffs that jobs and plans have stored, for readers on other machines."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from turnkeeper.plans.states import COMMITTED, OF_A_REPO, UNCOMMITTED, RepoDiff
from turnkeeper.store.db import tables
from turnkeeper.store.run import inspection, records, runs

_runs = tables.runs.c


class JobDiff(NamedTuple):
    job: inspection.Relative
    text: str
    uncommitted: str


def of_jobs(connection: sa.Connection, run_id: str) -> Iterator[JobDiff]:
    """A job's own, or that of each job of a plan."""
    here = (_runs.id == run_id) | (_runs.parent_id == run_id)
    for job in inspection.relatives(connection, here, tables.of_kind(lambda kind: kind.has_workspace)):
        stored = records.read(connection, job.id, [COMMITTED, UNCOMMITTED])
        texts = [json.loads(stored.get(name, '""')) for name in (COMMITTED, UNCOMMITTED)]
        if any(texts):
            yield JobDiff(job, *texts)


def to_land(connection: sa.Connection, run_id: str) -> list[RepoDiff]:
    """Empty until a plan's jobs are done."""
    if runs.checkpoint(connection, run_id).get("phase") not in ("accept", "verify", "land"):
        return []
    return [RepoDiff.model_validate_json(body) for body in records.read_prefix(connection, run_id, OF_A_REPO).values()]
