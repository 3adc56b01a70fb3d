"""Keeps two runs of a plan from doing the same ticket."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnkeeper.model import Status
from turnkeeper.store.db.columns import current_vault
from turnkeeper.store.db.dialects import lock_name
from turnkeeper.store.db.tables import runs, tickets
from turnkeeper.store.run.transitions import LockedRun

_KEPT = ("id", "commit", "merged", "into", "branch", "pull_request", "skipped")


class Taken(NamedTuple):
    plan_id: str
    result: dict[str, Any] | None
    """None while it is under way."""


def take(run: LockedRun, ticket: str, name: str, plan_id: str) -> Taken | None:
    """Give it to this run of its plan, unless another has finished it or is still at it."""
    lock_name(run.connection, "ticket", run.tenant, ticket)
    row = run.connection.execute(sa.select(tickets).where(_this(run, ticket)).with_for_update()).first()
    if row is None:
        run.connection.execute(sa.insert(tickets).values(tenant=run.tenant, id=ticket, name=name, plan_id=plan_id))
    if row is None or row.plan_id == plan_id:
        return None
    if row.result or _is_under_way(run.connection, row.plan_id, name):
        return Taken(row.plan_id, row.result)
    _set(run, ticket, plan_id=plan_id)
    return None


def finish(run: LockedRun, ticket: str, result: Mapping[str, Any]) -> None:
    _set(run, ticket, result={name: result[name] for name in _KEPT if name in result})


def note_pushed(run: LockedRun, ticket: str, commits: list[str]) -> None:
    _set(run, ticket, pushed=commits)


def pushed(run: LockedRun, ticket: str) -> list[str]:
    return run.connection.scalar(sa.select(tickets.c.pushed).where(_this(run, ticket))) or []


def _is_under_way(connection: sa.Connection, plan_id: str, name: str) -> bool:
    """A job that has completed may still wait for its plan to land."""
    job = connection.execute(sa.select(runs.c.status, runs.c.output).filter_by(parent_id=plan_id, name=name)).first()
    if job and not (job.status == Status.COMPLETED and job.output["merged"]):
        return not Status(job.status).ended
    return bool(connection.scalar(sa.select(runs.c.id).filter_by(id=plan_id, ended_at=None)))


def _this(run: LockedRun, ticket: str) -> sa.ColumnElement[bool]:
    stored = sa.type_coerce(tickets.c.id, sa.Text)
    return sa.and_(tickets.c.tenant == run.tenant, stored.in_(current_vault.get().keys.spellings(ticket)))


def _set(run: LockedRun, ticket: str, **columns: Any) -> None:
    run.connection.execute(sa.update(tickets).where(_this(run, ticket)).values(columns))
