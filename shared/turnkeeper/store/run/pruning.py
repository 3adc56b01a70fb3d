"""Deleting ended trees. A thread's runs count as one tree, whose root is the first of them.

What they have left on hosts and remotes is noted in the same write, for workers to remove.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, Concatenate, NamedTuple, ParamSpec

import sqlalchemy as sa

from turnkeeper import kinds, queues
from turnkeeper.errors import InvalidInput, RunNotFound, WrongStatus
from turnkeeper.plans import addresses
from turnkeeper.plans.orders import JobOrder, PlanOrder
from turnkeeper.store.db import tables
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.dialects import insert
from turnkeeper.store.db.tables import leftovers, runs, threads
from turnkeeper.store.fleet import backlog, usage
from turnkeeper.store.run import records
from turnkeeper.store.thread import starting

P = ParamSpec("P")

_TREES_A_BATCH = 200
_IDS_A_STATEMENT = 5000
_NO_LATER_RUN = sa.func.coalesce(runs.c.position, 1) == 1
_LEFTOVER_SECONDS = 365 * 24 * 3600
"""A host that has been away for this long is not coming back."""


class Leftover(NamedTuple):
    run_id: str
    queue: str
    """A host's, for a workspace and the mirror's refs. Otherwise it stands for the refs on `remote`."""
    url: str
    remote: str


def prune(database: Database, seconds: float, *, dry_run: bool = False) -> Iterator[int]:
    """Delete the trees in which every run ended this long ago. Yields the number of runs in each batch."""
    usage.tally(database)
    with database.connect() as connection:
        cutoff = connection.execute(sa.select(now(-seconds))).scalar_one()
    goes_on = sa.exists().where(threads.c.run_id == runs.c.id, threads.c.updated_at > cutoff)
    old = sa.select(runs.c.ended_at, runs.c.id).where(
        tables.ENDED_ROOT, runs.c.ended_at <= cutoff, _NO_LATER_RUN, ~goes_on
    )
    after: list[Any] = []
    while True:
        with database.transaction() as connection:
            roots = _lock(connection, old.where(*after).order_by(runs.c.ended_at, runs.c.id), skip_locked=True)
            trees = _ripe(connection, [root.id for root in roots], cutoff)
            if not dry_run:
                _delete(connection, trees)
        if not roots:
            break
        last = roots[-1]
        after = [runs.c.ended_at >= last.ended_at, (runs.c.ended_at > last.ended_at) | (runs.c.id > last.id)]
        yield len(trees)
    if not dry_run:
        with database.transaction() as connection:
            connection.execute(sa.delete(tables.results).where(tables.results.c.at <= cutoff))
            connection.execute(sa.delete(leftovers).where(leftovers.c.at <= now(-_LEFTOVER_SECONDS)))
        database.vault.blobs.sweep(database.transaction)


def _then_sweeping(delete: Callable[Concatenate[Database, P], int]) -> Callable[Concatenate[Database, P], int]:
    def deleting(database: Database, /, *args: P.args, **kwargs: P.kwargs) -> int:
        deleted = delete(database, *args, **kwargs)
        database.vault.blobs.sweep(database.transaction)
        return deleted

    return deleting


@_then_sweeping
def erase(database: Database, run_id: str) -> int:
    usage.tally(database)
    with database.transaction() as connection:
        if not (found := _lock(connection, sa.select(runs.c.root_id, runs.c.thread).where(runs.c.id == run_id))):
            raise RunNotFound(f"There is no run {run_id}.")
        if thread := found[0].thread:
            raise InvalidInput(f"Run {run_id} is part of the thread {thread!r}, which holds its words. Erase that.")
        if root := found[0].root_id:
            raise InvalidInput(
                f"Run {run_id} is a child, and its parent holds its result. Erase the whole tree: {root}"
            )
        return _erase(connection, [run_id])


@_then_sweeping
def erase_thread(database: Database, tenant: str, name: str) -> int:
    """With the follow-ups and forks that hold a copy of it, also if the thread itself was pruned."""
    copies = sa.select(runs.c.id).where(tables.IS_A_COPY).filter_by(tenant=tenant, copied_thread=name)
    usage.tally(database)
    with database.transaction() as connection:
        thread = starting.lock(connection, tenant, name)
        erased = _erase(connection, [thread[0]]) if thread else 0
        while roots := _lock(connection, copies):
            erased += _erase(connection, [root.id for root in roots])
        return erased


@_then_sweeping
def erase_tenant(database: Database, tenant: str) -> int:
    """Its tokens go first, so that it starts nothing more meanwhile."""
    if tenant == "*":
        raise InvalidInput("* is no tenant: in a limit, it stands for each of them. Name one.")
    theirs = runs.c.tenant == tenant
    with database.transaction() as connection:
        _refuse_live(connection.execute(sa.select(runs.c.id).where(tables.LIVE, theirs).limit(1)).all())
        backlog.forget(connection, tenant)
        connection.execute(sa.delete(tables.tokens).where(tables.tokens.c.tenant == tenant))
        connection.execute(sa.delete(tables.tickets).where(tables.tickets.c.tenant == tenant))
        connection.execute(sa.delete(tables.limits).where(tables.limits.c.subject == f"tenant:{tenant}"))
    erased = 0
    while True:
        with database.transaction() as connection:
            if not (roots := _lock(connection, sa.select(runs.c.id).where(tables.ENDED_ROOT, theirs, _NO_LATER_RUN))):
                connection.execute(sa.delete(tables.usage).where(tables.usage.c.tenant == tenant))
                return erased
            erased += _erase(connection, [root.id for root in roots])


def due(connection: sa.Connection, queue: str, limit: int) -> list[Leftover]:
    query = sa.select(*(leftovers.c[field] for field in Leftover._fields)).where(leftovers.c.queue == queue)
    return [Leftover(*row) for row in connection.execute(query.limit(limit))]


def urls(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(leftovers.c.url).distinct()))


def settle(connection: sa.Connection, queue: str, run_ids: Collection[str]) -> None:
    connection.execute(sa.delete(leftovers).where(leftovers.c.queue == queue, leftovers.c.run_id.in_(run_ids)))


def _lock(connection: sa.Connection, roots: sa.Select[Any], skip_locked: bool = False) -> Sequence[Any]:
    """Whatever would bring a tree back to life locks its root first."""
    return connection.execute(roots.limit(_TREES_A_BATCH).with_for_update(skip_locked=skip_locked)).all()


def _trees(connection: sa.Connection, root_ids: list[str]) -> Sequence[Any]:
    of_threads = sa.and_(tables.OF_A_THREAD, runs.c.first_id.in_(root_ids))
    tree = sa.select(runs.c.id).where(runs.c.id.in_(root_ids) | of_threads).cte(recursive=True)
    tree = tree.union_all(sa.select(runs.c.id).where(runs.c.parent_id == tree.c.id))
    owes_a_hook = sa.exists().where(tables.hook_calls.c.run_id == runs.c.id).label("owes_a_hook")
    root = sa.func.coalesce(runs.c.first_id, runs.c.root_id, runs.c.id).label("root")
    query = sa.select(runs.c.id, root, runs.c.kind, runs.c.queue, runs.c.ended_at, owes_a_hook)
    return connection.execute(query.join(tree, tree.c.id == runs.c.id)).all()


def _ripe(connection: sa.Connection, root_ids: list[str], cutoff: datetime) -> list[Any]:
    rows = _trees(connection, root_ids)
    needed = {row.root for row in rows if row.ended_at is None or row.ended_at > cutoff or row.owes_a_hook}
    return [row for row in rows if row.root not in needed]


def _erase(connection: sa.Connection, root_ids: list[str]) -> int:
    rows = _trees(connection, root_ids)
    _refuse_live([row for row in rows if row.ended_at is None])
    _delete(connection, rows)
    return len(rows)


def _refuse_live(live: Sequence[Any]) -> None:
    if live:
        raise WrongStatus(f"Run {live[0].id} has not ended. Cancel it first, and erase once it has.")


def _delete(connection: sa.Connection, rows: Sequence[Any]) -> None:
    supervising = [row for row in rows if kinds.of(row).supervises]
    hosts = _hosts_by_tree(connection, supervising)
    if notes := [each._asdict() for row in supervising for each in _left_by(connection, row, hosts[row.root])]:
        connection.execute(insert(connection, leftovers).values(at=now()).on_conflict_do_nothing(), notes)
    for start in range(0, len(rows), _IDS_A_STATEMENT):
        connection.execute(sa.delete(runs).where(runs.c.id.in_([row.id for row in rows[start:][:_IDS_A_STATEMENT]])))


def _hosts_by_tree(connection: sa.Connection, rows: Sequence[Any]) -> dict[str, set[str]]:
    """Every host on which a tree has had a workspace. Each may have fetched any of its refs."""
    events, hosts = tables.events.c, {row.root: set[str]() for row in rows}
    for row in rows:
        built = connection.scalars(
            sa.select(events.data).where(events.run_id == row.id, events.type == "workspace.built")
        )
        hosts[row.root] |= {queues.host_of(row.queue), *(each["host"] for each in built)} - {""}
    return hosts


def _left_by(connection: sa.Connection, row: Any, hosts: set[str]) -> Iterator[Leftover]:
    given = records.read(connection, row.id, ["input"])["input"]
    if kinds.of(row).has_workspace:
        repos = [JobOrder.model_validate_json(given).repo]
    else:
        repos = list(PlanOrder.model_validate_json(given).plan.repos.values())
    for repo in repos:
        yield Leftover(row.id, queue := addresses.queue(repo.url), repo.url, repo.checkpoints_url)
        yield from (Leftover(row.id, queues.on_host(queue, host), repo.url, "") for host in hosts)
