"""Rarer things that a turn can have done in one of its writes, under the run's row lock."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta

from turnkeeper.model import Status
from turnkeeper.starts import NewRun
from turnkeeper.store import controls, holds, limits, requests, results, runs, trees
from turnkeeper.store.transitions import LockedRun
from turnkeeper.store.turns import Stopping

Act = Callable[[LockedRun], object]


def unless_cancelled(run: LockedRun) -> None:
    """For the write that comes before an effect."""
    if run.cancel_requested:
        raise Stopping


def route(queue: str, *, pinned: bool = False) -> Act:
    return lambda run: runs.route(run, queue, pinned=pinned)


def become(new: NewRun) -> Act:
    """For a run that was started by name, before anyone knew that the name is a plan's."""

    def act(run: LockedRun) -> None:
        budget = (new.budget or {}) | (run.budget or {})
        run.set(kind=new.kind, budget=budget or None, budgeted=run.budgeted or bool(budget))
        runs.route(run, new.queue or run.queue, pinned=False)

    return act


def release(*prefixes: str) -> Act:
    return lambda run: holds.release(run, prefixes)


def hand_over(name: str, child_id: str) -> Act:
    return lambda run: holds.hand_over(run, name, run.relative(child_id))


def cool_down(subject: str, seconds: float) -> Act:
    return lambda run: limits.cool_down(run.connection, subject, run.now + timedelta(seconds=seconds))


def keep_result(key: results.Key, run_id: str) -> Act:
    return lambda run: results.keep(run.connection, run_id, key)


def cancel(run_id: str) -> Act:
    return lambda run: trees.cancel(run.relative(run_id))


def retry(run_id: str) -> Act:
    def act(run: LockedRun) -> None:
        if (child := run.relative(run_id)).status in (Status.FAILED, Status.CANCELLED) and not run.cancel_requested:
            controls.retry(child)

    return act


def answer(run_id: str, kind: str) -> Act:
    def act(run: LockedRun) -> None:
        for request in (child := run.relative(run_id)).requests(kind):
            requests.answer(child, request, "granted")

    return act
