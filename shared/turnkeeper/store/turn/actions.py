"""Rarer things that a turn can have done in one of its writes, under the run's row lock."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from turnkeeper.model import Status
from turnkeeper.starts import NewRun
from turnkeeper.store.coding import check_cache, tickets
from turnkeeper.store.fleet import limits
from turnkeeper.store.run import controls, runs, trees
from turnkeeper.store.run.transitions import LockedRun
from turnkeeper.store.turn.turns import Stopping
from turnkeeper.store.waits import holds, requests

Action = Callable[[LockedRun], object]


def unless_cancelled(run: LockedRun) -> None:
    """For the write that comes before an effect."""
    if run.cancel_requested:
        raise Stopping


def route(queue: str, *, pinned: bool = False) -> Action:
    return lambda run: runs.route(run, queue, pinned=pinned)


def be_of_kind(kind: str) -> Action:
    return lambda run: run.set(kind=kind)


def become(new: NewRun) -> Action:
    """For a run that was started by name, before anyone knew that the name is a plan's."""

    def act(run: LockedRun) -> None:
        budget = (new.budget or {}) | (run.budget or {})
        run.set(kind=new.kind, budget=budget or None, budgeted=run.budgeted or bool(budget))
        runs.route(run, new.queue or run.queue, pinned=False)

    return act


def release(*prefixes: str) -> Action:
    return lambda run: holds.release(run, prefixes)


def give_up(*prefixes: str) -> Action:
    """Like `release`, but the run keeps its place in the line for what it has asked for."""
    return lambda run: holds.release(run, prefixes, pending=False)


def release_of(run_id: str, *prefixes: str) -> Action:
    return lambda run: holds.release(run.relative(run_id), prefixes)


def finish_ticket(ticket: str, result: Mapping[str, Any]) -> Action:
    return lambda run: tickets.finish(run, ticket, result)


def note_pushed(ticket: str, commits: list[str]) -> Action:
    return lambda run: tickets.note_pushed(run, ticket, commits)


def hand_over(name: str, child_id: str) -> Action:
    return lambda run: holds.hand_over(run, name, run.relative(child_id))


def note_sessions(tokens: dict[str, str]) -> Action:
    return lambda run: run.set(sessions=tokens)


def cool_down(subject: str, seconds: float) -> Action:
    return lambda run: limits.cool_down(run.connection, subject, run.now + timedelta(seconds=seconds))


def keep_result(key: check_cache.Key, run_id: str) -> Action:
    return lambda run: check_cache.keep(run.connection, run_id, key)


def cancel(run_id: str) -> Action:
    return lambda run: trees.cancel(run.relative(run_id))


def retry(run_id: str, keep_work: bool = False) -> Action:
    def act(run: LockedRun) -> None:
        if (child := run.relative(run_id)).status in (Status.FAILED, Status.CANCELLED) and not run.cancel_requested:
            controls.retry(child, keep_work, by_its_plan=True)

    return act


def answer(run_id: str, kind: str) -> Action:
    def act(run: LockedRun) -> None:
        for request in (child := run.relative(run_id)).requests(kind):
            requests.answer(child, request, "granted")

    return act
