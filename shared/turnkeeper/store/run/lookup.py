"""Finds the run that a person means by a few characters."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnkeeper.errors import InvalidInput, RunNotFound
from turnkeeper.model import Status
from turnkeeper.plans.fields import composed
from turnkeeper.store.coding import jobs
from turnkeeper.store.db import tables

_runs = tables.runs.c
_SELECT = sa.select(*(_runs[name] for name in ("id", "name", "status", "parent_id", "tenant", "fingerprint")))
_NEWEST = (_runs.created_at.desc(), _runs.id.desc())
_IS_A_JOB = tables.of_kind(lambda kind: kind.has_workspace)
_IS_A_PLAN = tables.of_kind(lambda kind: kind.has_jobs)
_MOST = 200


class Found(NamedTuple):
    id: str
    unstarted: str | None = None
    """The name of a job that has no run. The id is then its plan's."""


def find(connection: sa.Connection, text: str) -> Found:
    """By the start of its id, by a job's or a plan's name, or as PLAN/JOB."""
    text = composed(text)
    plan, slash, name = text.rpartition("/")
    if not text.isprintable():
        raise RunNotFound(f"There is no run {text!r:.80}. `turnkeeper ls` lists them.")
    if slash:
        plan_id = find(connection, plan).id
        found = _named(connection, name, _IS_A_JOB, _runs.parent_id == plan_id)
        unstarted = [] if found else _plans_with(connection, name, _runs.id == plan_id)
    else:
        found = _by_prefix(connection, text) + (
            _named(connection, text, _IS_A_JOB) or _named(connection, text, _IS_A_PLAN)
        )
        is_live = any(not Status(row.status).ended for row in found)
        unstarted = [] if is_live else _plans_with(connection, text, tables.LIVE, ~_has_passed(text))
    if len(rows := unstarted or found) > 1:
        listed = "".join(f"\n  {row.id}  {row.name} ({row.status})" for row in rows[:10])
        advice = f"Write PLAN_ID/{name}, with one of these plans" if unstarted else "Give more of its id"
        raise InvalidInput(f"{text!r:.80} could be several runs. {advice}:{listed}")
    if not rows:
        raise RunNotFound(
            f"There is no run {text!r:.80}. Give the start of an id or a job's name, from `turnkeeper ls`."
        )
    return Found(rows[0].id, name if unstarted else None)


def with_id(text: str) -> sa.ColumnElement[bool] | None:
    """For a search: an id, its start, or the eight characters at its end that the dashboard shows."""
    if not re.fullmatch("[0-9a-f]{8,32}", digits := text.lower().replace("-", "")):
        return None
    return _begins(digits) | sa.cast(_runs.id, sa.Text).endswith(digits) if len(digits) == 8 else _begins(digits)


def _begins(digits: str) -> sa.ColumnElement[bool]:
    return _runs.id.between(digits.ljust(32, "0"), digits.ljust(32, "f"))


def _by_prefix(connection: sa.Connection, text: str) -> list[Any]:
    if not re.fullmatch("[0-9a-f]{4,32}", digits := text.lower().replace("-", "")):
        return []
    return list(connection.execute(_SELECT.where(_begins(digits)).order_by(_runs.id.desc()).limit(11)))


def _named(connection: sa.Connection, name: str, *conditions: Any) -> list[Any]:
    """The live ones. With none, the last run of each job that has had this name."""
    query = _SELECT.where(_runs.name == name, *conditions).order_by(*_NEWEST).limit(_MOST)
    if live := connection.execute(query.where(tables.LIVE)).all():
        return list(live)
    ended = connection.execute(query.where(tables.ENDED)).all()
    return list({(row.tenant, row.parent_id and row.fingerprint): row for row in reversed(ended)}.values())


def _has_passed(job: str) -> sa.Exists:
    return sa.exists().where(tables.records.c.run_id == _runs.id, tables.records.c.name == f"job/{job}")


def _plans_with(connection: sa.Connection, name: str, *conditions: Any) -> list[Any]:
    """Those that have yet to come to a job of this name."""
    child = tables.runs.alias()
    has_started = sa.exists().where(child.c.parent_id == _runs.id, child.c.name == name)
    query = _SELECT.where(_IS_A_PLAN, ~has_started, *conditions).order_by(*_NEWEST).limit(_MOST)
    return [row for row in connection.execute(query).all() if name in jobs.plan_order(connection, row.id).unrolled.jobs]
