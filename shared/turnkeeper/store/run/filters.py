"""Picks runs by what they are."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypedDict

import sqlalchemy as sa

from turnkeeper import kinds, times
from turnkeeper.errors import InvalidInput
from turnkeeper.model import Status
from turnkeeper.starts import check_label, check_labels, parse_id
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.tables import ENDED, LIVE, OF_A_THREAD, labels, runs, threads
from turnkeeper.store.db.vault import has_type


class Filter(TypedDict, total=False):
    """None stands for any value."""

    status: Status | str | None
    name: str | None
    kind: str | None
    tenant: str | None
    thread: str | None
    """That of `tenant`, or without one the thread of this name that has no tenant."""
    labels: Mapping[str, str] | None
    parent_id: str | None
    error: str | None
    """The error's type."""
    since: times.Duration | datetime | None
    """Changed within this long, or after this time."""
    until: times.Duration | datetime | None
    """Last changed at least this long ago, or before this time."""


def conditions(wanted: Filter) -> list[Any]:
    if unknown := wanted.keys() - Filter.__annotations__.keys():
        raise InvalidInput(f"There is no filter {min(unknown)!r}. There are: {', '.join(Filter.__annotations__)}.")
    if (status := wanted.get("status")) is not None and status not in tuple(Status):
        raise InvalidInput(f"{status!r:.80} is not a status. Use one of: {', '.join(Status)}.")
    if (kind := wanted.get("kind")) is not None and kind not in tuple(kinds.BY_NAME):
        raise InvalidInput(f"{kind!r:.80} is not a kind of run. Use one of: {', '.join(kinds.BY_NAME)}.")
    equal = {
        "status": status,
        "kind": kind,
        "name": check_label("name", wanted.get("name")),
        "tenant": check_label("tenant", wanted.get("tenant")),
        "parent_id": None if (parent_id := wanted.get("parent_id")) is None else parse_id(parent_id),
    }
    found: list[Any] = [runs.c[column] == value for column, value in equal.items() if value is not None]
    if thread := check_label("thread", wanted.get("thread")):
        first_id = sa.select(threads.c.run_id).filter_by(tenant=equal["tenant"] or "", name=thread)
        found += [OF_A_THREAD, runs.c.first_id == first_id.scalar_subquery()]
    for name, value in check_labels(wanted.get("labels")).items():
        found.append(runs.c.id.in_(sa.select(labels.c.run_id).where(labels.c.name == name, labels.c.value == value)))
    if error := check_label("error", wanted.get("error")):
        found.append(has_type(runs.c.error, error))
    if (since := times.moment(wanted.get("since"), "since")) is not None:
        found.append(runs.c.updated_at >= (since if isinstance(since, datetime) else now(-since)))
    if (until := times.moment(wanted.get("until"), "until")) is not None:
        found.append(runs.c.updated_at < (until if isinstance(until, datetime) else now(-until)))
    return found


def live(wanted: Filter) -> list[Any]:
    return [*conditions(wanted), LIVE]


def to_retry(wanted: Filter) -> list[Any]:
    """Failed runs by default. A child's failure was reported to its parent, so it counts only if that is named."""
    found = conditions(wanted | {"status": wanted.get("status") or Status.FAILED})
    return found if wanted.get("parent_id") else [*found, runs.c.parent_id.is_(None) | runs.c.detached]


def alternatives(wanted: Filter, *, only_roots: bool = False) -> list[list[Any]]:
    """The conditions, split between live and ended runs if those have an index each for them."""
    found, status = conditions(wanted), wanted.get("status")
    if only_roots:
        found.append(runs.c.parent_id.is_(None))
    if status:
        return [[*found, ENDED if Status(status).ended else LIVE]]
    if wanted.get("error"):
        return [[*found, ENDED, runs.c.status == Status.FAILED]]
    is_indexed = (wanted.get("name") or wanted.get("tenant")) and not (wanted.get("parent_id") or wanted.get("thread"))
    return [[*found, LIVE], [*found, ENDED]] if is_indexed else [found]


class Only(NamedTuple):
    """The runs that a worker in the foreground serves."""

    trees: frozenset[str]
    """Each with its children and, if it is a root, all below those."""
    singles: frozenset[str] = frozenset()


def within(only: Only | None) -> sa.ColumnElement[bool]:
    if only is None:
        return sa.true()
    return runs.c.id.in_(only.trees | only.singles) | runs.c.root_id.in_(only.trees) | runs.c.parent_id.in_(only.trees)
