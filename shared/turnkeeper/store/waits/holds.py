"""Locks and slots that a run owns for longer than a turn. A row that is not granted is a pending request for one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import sqlalchemy as sa

from turnkeeper import kinds, times
from turnkeeper.model import Limit
from turnkeeper.store.db.dialects import is_postgresql
from turnkeeper.store.db.tables import holds, runs
from turnkeeper.store.fleet import limits

if TYPE_CHECKING:
    from turnkeeper.store.run.transitions import LockedRun

WHILE_WORKING = ("merge:", "plan:", "agent:")
"""A run that stands still gives these up. It keeps its named locks."""
_ADVISORY_LOCK = 0x7475726E6B_03


class Want(NamedTuple):
    name: str
    """A fleet-wide limit with this subject applies too, and so does its cooldown."""
    capacity: int | None = 1
    hours: str | None = None


def obstacle(want: Want, holders: int, limit: Limit | None, now: datetime) -> str | None:
    limit = limit or Limit(subject=want.name)
    if limit.cooldown_until:
        return f"cooling down until {limit.cooldown_until:%F %X} UTC"
    for hours in (want.hours, limit.hours):
        if hours and now not in times.Hours.parse(hours):
            return f"outside its hours, {hours}"
    is_full = any(most is not None and holders >= most for most in (want.capacity, limit.concurrency))
    return "taken" if is_full else None


def take(run: LockedRun, wants: Sequence[Want]) -> tuple[str | None, str]:
    """The first of these that the run has or can have. If there is none, it queues for all, and is told why."""
    connection, names = run.connection, [want.name for want in wants]
    if is_postgresql(connection):
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
    rows = connection.execute(
        sa.select(holds, runs.c.parent_id).join(runs).where(holds.c.name.in_(names), holds.c.granted)
    ).all()
    # A driver that waits for its children lends them what it holds, or neither could go on.
    above = list(run.ancestors()) if rows else []
    drivers = {each.id for each in above if kinds.of(each).has_workspace}
    own = {run.id, *(each.id for each in above), *(row.run_id for row in rows if row.parent_id in drivers)}
    in_force, obstacles = limits.in_force(connection, names), {}
    for want in wants:
        others = [row.run_id for row in rows if row.name == want.name and row.run_id not in own]
        if (found := obstacle(want, len(others), in_force.get(want.name), run.now)) is None:
            _replace(run, names, [want], granted=True)
            return want.name, ""
        obstacles[want.name] = f"{found} by run {others[0]}" if found == "taken" and others else found
    _replace(run, names, wants, granted=False)
    return None, " or ".join(f"{name} ({found})" for name, found in obstacles.items())


def pending(connection: sa.Connection, run_id: str) -> list[Want]:
    query = sa.select(holds.c.name, holds.c.capacity, holds.c.hours).where(holds.c.run_id == run_id, ~holds.c.granted)
    return [Want(*row) for row in connection.execute(query.order_by(holds.c.rank))]


def holders(connection: sa.Connection, names: Collection[str]) -> Counter[str]:
    return Counter(connection.scalars(sa.select(holds.c.name).where(holds.c.name.in_(names), holds.c.granted)))


def release(run: LockedRun, prefixes: Sequence[str] = ("",), *, pending: bool = True) -> None:
    if run.holding:
        named = sa.or_(
            ~holds.c.granted if pending else sa.false(), *(holds.c.name.startswith(prefix) for prefix in prefixes)
        )
        if run.connection.execute(sa.delete(holds).where(holds.c.run_id == run.id, named)).rowcount:
            run.wake_dispatchers()


def hand_over(run: LockedRun, name: str, child: LockedRun) -> None:
    """The hold then ends with the child, whatever becomes of the run."""
    run.connection.execute(
        sa.update(holds).where(holds.c.run_id == run.id, holds.c.name == name).values(run_id=child.id)
    )
    child.set(holding=True)


def _replace(run: LockedRun, names: list[str], wants: Sequence[Want], granted: bool) -> None:
    mine = holds.c.run_id == run.id
    since = run.connection.scalar(sa.select(sa.func.min(holds.c.since)).where(mine, holds.c.name.in_(names)))
    run.connection.execute(sa.delete(holds).where(mine, holds.c.name.in_(names) | ~holds.c.granted))
    common = {"run_id": run.id, "granted": granted, "since": since or run.now}
    run.connection.execute(sa.insert(holds), [common | {"rank": at, **want._asdict()} for at, want in enumerate(wants)])
    run.set(holding=True)
