"""What each outcome of a turn does to its run."""

from __future__ import annotations

from datetime import timedelta

from turnkeeper import kinds
from turnkeeper.model import RunError, Status
from turnkeeper.store.fleet import limits
from turnkeeper.store.run import budgets, trees
from turnkeeper.store.run.transitions import LockedRun
from turnkeeper.store.turn.claims import Claim
from turnkeeper.store.turn.turns import Changes
from turnkeeper.store.waits import requests
from turnkeeper_workers.engine.outcomes import (
    Block,
    CleanedUp,
    Complete,
    Crashed,
    Fail,
    NextTurn,
    Outcome,
    OverBudget,
    Retry,
    Wait,
    backoff,
)

MAX_CRASHES = 2
_LONGEST_COOLDOWN = timedelta(minutes=15)


def is_overtaken(run: LockedRun, claim: Claim, outcome: Outcome, changes: Changes) -> bool:
    """Whether something has arrived that the turn's end did not reckon with. That end then stores nothing."""
    if run.cancel_requested:
        return not claim.cancel_requested and (isinstance(outcome, Complete) or bool(changes.children))
    late = run.mail_since(claim.mail) if isinstance(outcome, Complete | Fail) else []
    if not kinds.of(claim).runs_user_code:
        return any(mail.kind in ("merge", "attached", "rework", "reopen", "skip") for mail in late)
    return isinstance(outcome, Complete) and any(mail.kind == "message" and mail.data["text"] for mail in late)


def apply(run: LockedRun, claim: Claim, outcome: Outcome) -> None:
    mail_seen = claim.mail
    if isinstance(outcome, NextTurn | Complete):
        run.set(step=run.step + 1, retries=0, waiting_for=[])
    if isinstance(outcome, NextTurn | Complete | Wait):
        run.set(deaths=0, crashes=0)
    if run.cancel_requested and not claim.cancel_requested:
        run.mark_drafts("text.interrupted")
        trees.settle(run)
        return
    run.void_draft()
    match outcome:
        case Complete(output):
            trees.end(run, Status.COMPLETED, output=output)
        case CleanedUp(output) | Fail(_, output) if run.cancel_requested:
            trees.end_as_requested(run, output=output)
        case Fail(error, output):
            trees.end(run, Status.FAILED, error=error.model_dump(), output=output)
        case Retry():
            _retry(run, outcome)
        case Crashed(how):
            _crash(run, how)
        case OverBudget(measures) if budgets.block(run, measures):
            pass
        case Block(reason) if run.mail == mail_seen:
            run.block(reason)
        case Wait() if run.mail == mail_seen and run.waiting_for:
            if not budgets.block_if_descendants_are(run):
                run.park(requests.describe(run.waiting_for))
        case _:  # It goes on, or what it would wait for has arrived meanwhile.
            run.enqueue()


def _retry(run: LockedRun, retry: Retry) -> None:
    if run.retries >= retry.limit:
        message = f"{retry.error.message} (still failing after {run.retries} retries)"
        trees.end(run, Status.FAILED, error=retry.error.model_dump() | {"message": message})
        return
    seconds = backoff(run.retries, retry.after)
    until = run.now + timedelta(seconds=seconds)
    run.set(retries=run.retries + 1)
    run.emit(
        "run.retrying",
        retry=run.retries,
        seconds=round(seconds, 3),
        error=retry.error.model_dump(exclude={"traceback"}),
    )
    requests.open(run, {"id": f"retry-{run.step}-{run.retries}", "kind": "retry", "timeout": seconds})
    run.park(f"Retry {run.retries} of {retry.limit} is due at {until:%X} UTC, after {retry.error}")
    for account in [subject for subject in run.subjects if retry.cool_down and subject.startswith("account:")]:
        limits.cool_down(run.connection, account, min(until, run.now + _LONGEST_COOLDOWN))


def _crash(run: LockedRun, how: str) -> None:
    run.set(crashes=run.crashes + 1)
    run.emit("run.crashed", step=run.step, how=how)
    if run.crashes < MAX_CRASHES:
        run.enqueue()
        return
    message = (
        f"This turn killed the process that it had to itself {run.crashes} times ({how}). "
        "The run's last events name the calls that were in flight. Fix the cause, then `turnkeeper retry` the run."
    )
    trees.end(run, Status.FAILED, error=RunError(type="TurnCrashed", message=message).model_dump())
