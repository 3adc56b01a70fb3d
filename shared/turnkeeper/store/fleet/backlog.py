"""The ready runs that a dispatcher has had to leave, filed so that no pass reads more than a page of them.

A filed run's lane has a row, and a lane stands behind a gate: that of the subject whose limit holds it, or the free
one. A gate says when to look at its lanes again. All three change only under `lock`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnkeeper.store.db.columns import Moment, now
from turnkeeper.store.db.dialects import among, insert, is_postgresql
from turnkeeper.store.db.tables import ARRIVED, READY, gates, lanes, runs
from turnkeeper.store.fleet.limits import EACH_TENANT
from turnkeeper.store.run.filters import Only, within

ARRIVALS_A_PASS = 1000
GATES_A_PASS = 64
_ADVISORY_LOCK = 0x7475726E6B_02
_WEIGHED = sa.literal_column("10", sa.Integer)
"""So many of a lane's runs count towards its weight, and each as so many turns besides those that it has taken."""


class Lane(NamedTuple):
    """Runs that are alike to the dispatcher."""

    id: str
    queue: str
    tenant: str
    priority: int
    asked_subjects: tuple[str, ...]

    @classmethod
    def of(cls, row: Sequence[Any]) -> Lane:
        """From a row that ends with these columns."""
        return cls._make((*row[-5:-1], tuple(row[-1])))


class Hold(NamedTuple):
    subject: str
    until: datetime


FREE = Hold("", datetime.fromtimestamp(0, UTC))
Gate = tuple[str, str]
"""Its subject and its queue."""
Arrivals = dict[Lane, list[str]]
"""Each lane's runs that are not filed, longest ready first."""


def _listed(name: str) -> sa.BindParameter[Any]:
    return sa.bindparam(name, expanding=True)


def _unindexed(column: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
    """A planner with no statistics would take this column's index, and go through a whole backlog."""
    return column.concat(sa.literal_column("''", sa.Text))


_OVERDUE = now(sa.literal_column("-60"))
_NOW = sa.select(now())
_OF_RUN = (runs.c.lane, runs.c.queue, runs.c.tenant, runs.c.priority, runs.c.asked_subjects)
_OF_LANE = [lanes.c[name] for name in Lane._fields]
_LANE = sa.bindparam("lane", type_=runs.c.lane.type)
_IN_LANE = (READY, runs.c.lane == _LANE)
_HEADS = sa.select(runs.c.id).where(*_IN_LANE).order_by(runs.c.due_at).limit(sa.bindparam("limit"))
_FILE = (
    sa.update(runs)
    .where(
        runs.c.id.in_(
            sa.select(runs.c.id)
            .where(ARRIVED, runs.c.id.in_(_listed("run_ids")), _unindexed(runs.c.lane).in_(_listed("lanes")))
            .correlate(None)
            .with_for_update(key_share=True, skip_locked=True)
        )
    )
    .values(filed=True)
)
_IS_EMPTY = ~sa.exists().where(READY, runs.c.lane == lanes.c.id)
_DROP_LANES = sa.delete(lanes).where(lanes.c.id.in_(_listed("lanes")), _IS_EMPTY)
_IS_DESERTED = ~sa.exists().where(lanes.c.queue == gates.c.queue, lanes.c.held_by == gates.c.subject)
_DROP_GATES = sa.delete(gates).where(gates.c.subject.in_(_listed("subjects")), _IS_DESERTED)


def lock(connection: sa.Connection) -> datetime:
    """Wait for the other dispatchers, so as to count what they have published. Returns the time."""
    if is_postgresql(connection):
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
    return connection.execute(_NOW).scalar_one()


def newest_arrivals(limit: int) -> sa.Select[Any]:
    """The newest, so that a burst hides no later run. The limit is a literal, or PostgreSQL would plan each time."""
    return (
        sa.select(runs.c.due_at, runs.c.id, *_OF_RUN)
        .where(ARRIVED, runs.c.queue.in_(_listed("queues")))
        .order_by(runs.c.queue.desc(), runs.c.due_at.desc())
        .limit(sa.literal_column(str(limit)))
    )


_ARRIVALS = newest_arrivals(ARRIVALS_A_PASS)


def by_lane(rows: Sequence[sa.Row[Any]]) -> Arrivals:
    found: Arrivals = {}
    oldest_first = reversed(rows)  # Within one tick of the clock, runs have no order but this.
    for row in sorted(oldest_first, key=lambda row: row.due_at):
        found.setdefault(Lane.of(row), []).append(row.id)
    return found


def arrivals(connection: sa.Connection, queues: Sequence[str]) -> Arrivals:
    return by_lane(connection.execute(_ARRIVALS, {"queues": queues}).all())


def lanes_within(connection: sa.Connection, queues: Sequence[str], only: Only) -> list[Lane]:
    """Filed or not."""
    query = sa.select(*_OF_RUN).where(READY, runs.c.queue.in_(queues), within(only)).group_by(*_OF_RUN)
    return [Lane.of(row) for row in connection.execute(query.order_by(sa.func.min(runs.c.due_at)))]


def heads(connection: sa.Connection, lane: Lane, limit: int, only: Only | None) -> list[str]:
    """The lane's runs that have been ready for longest."""
    return list(connection.scalars(_HEADS.where(within(only)) if only else _HEADS, {"lane": lane.id, "limit": limit}))


def at_the_gates(
    connection: sa.Connection, queues: Sequence[str], full: Collection[str], limit: int, *, lightest: bool
) -> tuple[set[Gate], dict[Lane, str]]:
    """The gates that are due, and their first lanes with each one's subject. `full` ones are read once a minute."""
    given = {"queues": queues, "full": [*full], "limit": limit, "gates": len(queues) + GATES_A_PASS}
    rows = connection.execute(_first_lanes(connection.dialect.name, lightest), given).all()
    return {(row[0], row[1]) for row in rows}, {Lane.of(row): row[0] for row in rows if row.id}


@cache
def _first_lanes(dialect: str, lightest: bool) -> sa.Executable:
    def order(of: sa.FromClause) -> list[Any]:
        return [of.c.weight, of.c.served_at] if lightest else [of.c.served_at]

    due = sa.select(gates).where(gates.c.queue.in_(_listed("queues")), gates.c.opens_at <= now())
    due = due.where(gates.c.subject.not_in(_listed("full")) | (gates.c.opens_at <= _OVERDUE))
    gate, behind = due.order_by(gates.c.opens_at).limit(sa.bindparam("gates")).subquery(), lanes.alias()
    first = sa.select(behind.c.id).where(behind.c.queue == gate.c.queue, behind.c.held_by == gate.c.subject)
    first = first.order_by(*order(behind)).limit(sa.bindparam("limit")).correlate(gate)
    found = sa.select(gate.c.subject, gate.c.queue.label("gate_queue"), *_OF_LANE)
    return found.outerjoin_from(gate, lanes, among(dialect, lanes.c.id, first)).order_by(*order(lanes))


def above(connection: sa.Connection, found: Collection[Lane], due: Collection[Gate]) -> dict[Lane, str]:
    """The same tenants' lanes that have a higher priority, behind the same gates."""
    given = {"subjects": [*{subject for subject, _ in due}], "queues": [*{queue for _, queue in due}]}
    rows = connection.execute(_higher_lanes(connection.dialect.name), given | {"lanes": [lane.id for lane in found]})
    return {Lane.of(row): row.held_by for row in rows}


@cache
def _higher_lanes(dialect: str) -> sa.Executable:
    found, higher = lanes.alias(), lanes.alias()
    first = sa.select(higher.c.id).where(higher.c.tenant == found.c.tenant, higher.c.priority > found.c.priority)
    first = first.where(_unindexed(higher.c.queue).in_(_listed("queues")))
    first = first.where(_unindexed(higher.c.held_by).in_(_listed("subjects")))
    first = first.order_by(higher.c.priority.desc()).limit(_WEIGHED).correlate(found)
    query = sa.select(lanes.c.held_by, *_OF_LANE).join_from(found, lanes, among(dialect, lanes.c.id, first))
    return query.where(found.c.id.in_(_listed("lanes")))


def file(connection: sa.Connection, left: Arrivals) -> int:
    """The caller has to `place` their lanes. Returns how many runs it has filed."""
    given = {"run_ids": [each for run_ids in left.values() for each in run_ids], "lanes": [lane.id for lane in left]}
    return connection.execute(_FILE, given).rowcount


def place(connection: sa.Connection, holds: Mapping[Lane, Hold], served: Counter[str], clock: datetime) -> None:
    """Put each lane behind its gate. Those of the tenants whose runs were `served` go to the back."""
    rows = [
        {
            "lane": lane.id,
            "its_tenant": lane.tenant,
            "gate": hold.subject,
            "at": clock if lane.tenant in served else None,
            "sent": served[lane.tenant],
        }
        | {"queue": lane.queue, "priority": lane.priority, "asked_subjects": lane.asked_subjects}
        for lane, hold in holds.items()
    ]
    connection.execute(_placing(connection.dialect.name), rows)


@cache
def _placing(dialect: str) -> sa.Executable:
    """A lane's weight is a guess at the turns that its tenant still wants, with the runs that were just sent."""
    tenant, at = sa.bindparam("its_tenant", type_=sa.Text), sa.bindparam("at", type_=Moment)
    first = sa.select(runs.c.step, runs.c.due_at).where(*_IN_LANE).order_by(runs.c.due_at).limit(_WEIGHED).subquery()
    others = sa.select(lanes.c.id).where(lanes.c.tenant == tenant, lanes.c.id != _LANE).limit(_WEIGHED).subquery()
    own = sa.select(sa.func.coalesce(sa.func.sum(first.c.step + _WEIGHED), sa.literal_column("0"))).scalar_subquery()
    besides = sa.select(sa.func.count()).select_from(others).scalar_subquery() + sa.bindparam("sent", type_=sa.Integer)
    new = insert(dialect, lanes).values(
        id=_LANE,
        tenant=tenant,
        held_by=sa.bindparam("gate"),
        weight=own + besides * _WEIGHED,
        served_at=sa.func.coalesce(at, sa.select(sa.func.min(first.c.due_at)).scalar_subquery(), now()),
    )
    kept = {name: new.excluded[name] for name in ("held_by", "weight")}
    changes = kept | {"served_at": sa.func.coalesce(at, lanes.c.served_at)}
    return new.on_conflict_do_update(index_elements=["id"], set_=changes).inline()


def set_gates(connection: sa.Connection, opening: Mapping[Gate, datetime]) -> None:
    rows = [{"subject": subject, "queue": queue, "opens_at": at} for (subject, queue), at in opening.items()]
    connection.execute(_setting(connection.dialect.name), rows)


@cache
def _setting(dialect: str) -> sa.Executable:
    new = insert(dialect, gates)
    return new.on_conflict_do_update(index_elements=["subject", "queue"], set_={"opens_at": new.excluded.opens_at})


def drop_empty(connection: sa.Connection, lane_ids: Collection[str], subjects: Collection[str]) -> None:
    """Of these lanes, and then of these subjects' gates."""
    if lane_ids:
        connection.execute(_DROP_LANES, {"lanes": [*lane_ids]})
    if subjects:
        connection.execute(_DROP_GATES, {"subjects": [*subjects]})


def reopen(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> None:
    connection.execute(sa.update(gates).where(gates.c.opens_at > _OVERDUE, *conditions).values(opens_at=_OVERDUE))


def reopen_for(connection: sa.Connection, subject: str) -> None:
    """The gates that a change of this subject's limit concerns."""
    kind, _, name = subject.partition(":")
    prefix = "tenant:" if subject == EACH_TENANT else f"account:{name}:" if kind == "provider" else None
    others = gates.c.subject.startswith(prefix, autoescape=True) if prefix else sa.false()
    reopen(connection, (gates.c.subject == subject) | others)


def reopen_for_new_code(connection: sa.Connection, queues: Sequence[str]) -> None:
    """Its agents may have other models and groups."""
    lock(connection)
    reopen(connection, gates.c.queue.in_(queues), ~gates.c.subject.startswith("tenant:"))


def forget(connection: sa.Connection, tenant: str) -> None:
    """For a tenant that is being erased."""
    lock(connection)
    theirs = connection.execute(sa.select(lanes.c.id, lanes.c.held_by).filter_by(tenant=tenant)).all()
    drop_empty(connection, [row.id for row in theirs], {f"tenant:{tenant}", *(row.held_by for row in theirs)})
    reopen_for(connection, f"tenant:{tenant}")
