"""Parents and children: starting a child, and what the end of one run means for the others."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from turnkeeper import kinds, tracing
from turnkeeper.errors import InvalidInput
from turnkeeper.model import RunError, RunInfo, Status
from turnkeeper.starts import NewRun
from turnkeeper.store.db import tables
from turnkeeper.store.fleet import workers
from turnkeeper.store.run import creation, runs
from turnkeeper.store.run.transitions import LockedRun
from turnkeeper.store.thread import order
from turnkeeper.store.waits import requests

MAX_DEPTH = 16
MAX_CHILDREN = 1000
_GATHER_SECONDS = 0.01
"""For each child that is still out, the parent's wake-up waits this long, so that one turn sees many ends."""


def no_room(depth: int, children: int) -> str | None:
    """Why a run at this depth, with this many children, can have no other."""
    if depth >= MAX_DEPTH:
        return f"A tree of runs can be {MAX_DEPTH} levels deep, and this child would be deeper."
    if children >= MAX_CHILDREN:
        return f"A run can have {MAX_CHILDREN} children, and this one has them. Let children delegate."
    return None


def start_child(parent: LockedRun, new: NewRun, detached: bool) -> RunInfo:
    inherited = replace(
        new, tenant=parent.tenant, priority=new.priority or parent.priority, labels=parent.labels | new.labels
    )
    child = creation.create(
        parent.connection,
        inherited,
        parent_id=parent.id,
        root_id=parent.root_id or parent.id,
        trace=tracing.for_a_child(parent.trace, parent.root_id or parent.id),
        depth=parent.depth + 1,
        thread=parent.thread,
        first_id=parent.first_id,
        detached=detached,
        budgeted=parent.budgeted or new.budget is not None,
    )
    parent.set(children=parent.children + 1)
    parent.emit("child.started", child_id=new.id, name=new.name)
    return child


def await_child(parent: LockedRun, request: requests.Request) -> None:
    """Answer a request that was just opened, if its child has ended already."""
    if not runs.exists(parent.connection, request["child_id"], parent_id=parent.id):
        raise InvalidInput(f"Run {request['child_id']} is not a child of run {parent.id}.")
    if (child := parent.relative(request["child_id"])).status.ended:
        output = parent.connection.scalar(sa.select(tables.runs.c.output).where(tables.runs.c.id == child.id))
        _report(child, parent, request, output)


def end(run: LockedRun, status: Status, **columns: Any) -> None:
    was_awaited = run.cancel_requested
    run.end(status, **columns)
    sweep(run, spare_detached=True)
    if run.position:
        order.advance(run)
    if run.parent_id:
        parent = run.relative(run.parent_id)
        # A parent that is being stopped too must find its request unanswered if it is retried.
        for request in [] if run.swept else parent.requests("child"):
            if request["child_id"] == run.id:
                _report(run, parent, request, columns.get("output"))
    for ancestor in run.ancestors() if was_awaited else ():
        if ancestor.requests("stopping"):
            settle(ancestor)


def end_as_requested(run: LockedRun, **columns: Any) -> None:
    end(run, Status.FAILED, error=run.error, **columns) if run.error else end(run, Status.CANCELLED, **columns)


def settle(run: LockedRun) -> None:
    """Take a cancel further, for a run with no turn in flight. A tree cleans up from its leaves to its root."""
    run.set(pause_requested=False, waiting_for=[])
    if _is_cleaning_up_below(run):
        run.set(waiting_for=[{"id": "stopping", "kind": "stopping", "run_id": run.id}])
        run.park("Its children are being stopped.")
    elif run.pinned:
        run.enqueue()
    else:
        end_as_requested(run)


def cancel(run: LockedRun, error: RunError | None = None) -> list[str]:
    """End the run and all below it, and return the ids of those that were live. With an error, the run fails."""
    below = sweep(run, spare_detached=False)
    if run.status.ended:
        return below
    if not run.cancel_requested:
        run.set(error=error and error.model_dump())
    run.set(swept=False, deadline_at=None)
    _stop(run)
    return [run.id, *below]


def revive(run: LockedRun) -> list[LockedRun]:
    """The descendants that ended only because this run did. Those that were still stopping just go on."""
    reached, swept = {run.id}, []
    columns = (tables.runs.c.swept, tables.runs.c.detached)
    kind_of = {run.id: kinds.of(run)}
    for row in runs.descendants(run.connection, run.id, *columns):
        kind_of[row.id] = kinds.of(row)
        if kinds.of(row).has_process or (kind_of[row.parent_id].has_workspace and not row.detached):
            continue  # A job launches its stage again.
        # A child that was cut off by a parent which then completed is needed by nobody.
        if row.swept and (row.detached or row.parent_id in reached):
            reached.add(row.id)
            swept.append(run.relative(row.id))
    for each in swept:
        each.set(swept=False, cancel_requested=False, reason=None)
    return [each for each in swept if each.status not in (Status.RUNNING, Status.COMPLETED, Status.FAILED)]


def sweep(run: LockedRun, spare_detached: bool) -> list[str]:
    if not run.children:
        return []
    spared: set[str] = set()
    live = []
    for row in runs.descendants(run.connection, run.id, tables.runs.c.detached, live=not spare_detached):
        if spare_detached and (row.detached or row.parent_id in spared):
            spared.add(row.id)
        elif not Status(row.status).ended and not (each := run.relative(row.id)).status.ended:
            live.append(each)
    for each in live:
        each.set(swept=each.swept or not each.cancel_requested)
    for each in reversed(live):
        if not each.status.ended:
            _stop(each)
    return [each.id for each in live]


def _stop(run: LockedRun) -> None:
    """A turn in flight is asked to stop. A run with nothing in flight and nothing to clean up ends at once."""
    in_flight = run.status == Status.RUNNING and run.worker in {worker.id for worker in workers.alive(run.connection)}
    if run.cancel_requested and (in_flight or (run.pinned and run.status != Status.RUNNING)):
        return
    if not run.cancel_requested and (in_flight or run.pinned or _is_cleaning_up_below(run)):
        run.set(cancel_requested=True, reason="Its turn is being stopped.")
        run.emit("run.cancel_requested")
    if not in_flight:
        run.void_draft()
        run.fence()
        settle(run)


def _is_cleaning_up_below(run: LockedRun) -> bool:
    rows = runs.descendants(run.connection, run.id, live=True) if run.children else []
    return any(
        run.relative(row.id).cancel_requested for row in rows if kinds.of(row).cleans_up or kinds.of(run).cleans_up
    )


def _report(child: LockedRun, parent: LockedRun, request: requests.Request, output: Any) -> None:
    still_out = len(parent.requests("child")) - 1
    wake_at = parent.now + timedelta(seconds=still_out * _GATHER_SECONDS) if still_out > 10 else None
    requests.answer(parent, request, child.status, wake_at=wake_at, output=output, error=child.brief_error)
