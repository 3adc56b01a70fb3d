"""Usage rolls up a tree as it is stored, so that a budget is checked against one row."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from turnkeeper import budget, kinds
from turnkeeper.encoding import digest
from turnkeeper.errors import WrongStatus
from turnkeeper.model import RunError, Status
from turnkeeper.store.db import tables
from turnkeeper.store.run import runs, trees
from turnkeeper.store.run.transitions import LockedRun
from turnkeeper.store.waits import requests

Shortfall = tuple[LockedRun, str]
"""The run whose budget allows nothing more, and what to tell an operator."""


@contextmanager
def rolling_up(run: LockedRun) -> Iterator[None]:
    """Add to the ancestors' totals whatever the block adds to the run's."""
    before = runs.own_totals(run)
    yield
    growth = runs.add_totals(runs.own_totals(run), {name: -amount for name, amount in before.items()})
    for ancestor in run.ancestors() if any(growth.values()) else ():
        ancestor.set(below=runs.add_totals(ancestor.below, growth))


def reserve(run: LockedRun) -> bool:
    """Count the run's next turn, if every budget above it allows that. Children in parallel cannot overdraw turns."""
    if _shortfall(run):
        return False
    with rolling_up(run):
        run.set(reserved=run.turns + 1)
    return True


def reserve_attempt(run: LockedRun, number: int) -> bool:
    """Count a job's launch with this number, if every budget above it allows that. Asking again counts nothing."""
    if run.usage.get("attempts", 0) < number:
        if _shortfall(run, budget.FOR_AN_ATTEMPT):
            return False
        with rolling_up(run):
            run.set(usage={"attempts": number})
    return True


def time_left(run: LockedRun) -> float | None:
    limited = [owner for owner in (run, *run.ancestors()) if "time" in (owner.budget or {})]
    left = (owner.budget["time"] - runs.add_totals(runs.own_totals(owner), owner.below)["seconds"] for owner in limited)
    return min(left, default=None)


def block(run: LockedRun, measures: Collection[str]) -> bool:
    """Block a run that `reserve` refused, unless its budget was raised meanwhile."""
    if (found := _shortfall(run, measures)) is None:
        return False
    owner, reason = found
    if owner.position:
        _end_the_answer(run, owner, reason)
        return True
    _block(run, owner, reason)
    if owner is not run and owner.status == Status.WAITING and not kinds.of(owner).supervises:
        _block(owner, owner, reason)
    return True


def block_if_descendants_are(run: LockedRun) -> bool:
    """For a run that is about to wait: it must not look healthy while its own budget holds its children."""
    if not (run.budget and kinds.of(run).runs_user_code and run.requests("child") and (found := _shortfall(run))):
        return False
    rows = runs.descendants(run.connection, run.id, tables.runs.c.waiting_for)
    if held := any(request.get("owner") == run.id for row in rows for request in row.waiting_for):
        _block(run, *found)
    return held


def change(run: LockedRun, amounts: Mapping[str, float | None]) -> None:
    """Set or lift these measures, and let every run that a budget held try again."""
    if run.status == Status.COMPLETED and not run.children:
        raise WrongStatus(f"Run {run.id} is completed, so a budget would change nothing.")
    merged = {name: amount for name, amount in {**(run.budget or {}), **amounts}.items() if amount is not None}
    run.set(budget=merged or None)
    run.emit("budget.changed", budget=merged)
    for each in (run, *(run.relative(row.id) for row in runs.descendants(run.connection, run.id))):
        each.set(budgeted=True)
        if each.status == Status.BLOCKED and each.requests("budget"):
            each.enqueue()
            each.emit("run.resumed")


def _shortfall(run: LockedRun, measures: Collection[str] = budget.FOR_A_TURN) -> Shortfall | None:
    again = run.reserved > run.turns  # A retry of a turn that was counted already.
    for owner in (run, *run.ancestors()):
        totals = runs.add_totals(runs.own_totals(owner), owner.below, {"turns": -again})
        amounts = {name: amount for name, amount in (owner.budget or {}).items() if name in measures}
        if found := budget.shortfall(amounts, totals):
            return owner, (
                f"Run {owner.id} can start nothing more: {found[1]}. "
                f"Raise it, or lift it with `none`: turnkeeper resume {owner.id} --budget {found[0]}=AMOUNT"
            )
    return None


def _end_the_answer(run: LockedRun, owner: LockedRun, reason: str) -> None:
    """A blocked run would hold up its thread's next message."""
    error = RunError(type="BudgetSpent", message=f"{reason}\nThen: turnkeeper retry {owner.id}")
    run.park(None)  # Its turn is over, so nothing waits for that to stop.
    trees.cancel(run if owner.status.ended else owner, error)


def _block(run: LockedRun, owner: LockedRun, reason: str) -> None:
    requests.open(run, {"id": digest(f"{run.id} budget {run.seq}")[:10], "kind": "budget", "owner": owner.id})
    run.block(reason)
