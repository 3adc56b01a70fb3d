"""Jobs that have ended short of their aim, and that nobody has seen to."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from turnkeeper.model import RunInfo, Status
from turnkeeper.plans.progress import JobProgress
from turnkeeper.store.coding import reports
from turnkeeper.store.db import tables
from turnkeeper.store.db.columns import now
from turnkeeper.store.run import runs

_runs = tables.runs.c
_LOOK_BACK_SECONDS = 7 * 24 * 3600


def find(connection: sa.Connection, tenant: str | None, limit: int) -> list[tuple[RunInfo, JobProgress]]:
    """Of the last week, oldest first. Only the last run of each job counts."""
    recent: list[Any] = [tables.ENDED_JOB, _runs.ended_at > now(-_LOOK_BACK_SECONDS)]
    query = sa.select(_runs.id, _runs.tenant, _runs.fingerprint, _runs.status, _runs.output, _runs.created_at)
    query = query.where(tables.of_kind(lambda kind: kind.has_workspace), *([_runs.tenant == tenant] if tenant else []))
    rows = [*connection.execute(query.where(*recent)), *connection.execute(query.where(tables.LIVE))]
    last = {(row.tenant, row.fingerprint): row for row in sorted(rows, key=lambda row: row.created_at)}
    found: list[tuple[RunInfo, JobProgress]] = []
    for row in last.values():
        is_short = any(map((row.output or {}).get, ("workspace", "nothing_done", "unread")))
        if len(found) < limit and (row.status == Status.FAILED or (row.status == Status.COMPLETED and is_short)):
            [job] = reports.gather(connection, run := runs.get(connection, row.id), evidence=False).jobs
            found += [(run, job)] * bool(job.next_action)
    return found
