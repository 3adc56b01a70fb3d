"""What each outcome does to the run."""

from __future__ import annotations

import random
from datetime import timedelta

from turnkeeper.model import RunError, Status
from turnkeeper.store.transitions import LockedRun
from turnkeeper_workers.engine.outcomes import Block, Complete, Continue, Crashed, Fail, Interrupted, Outcome, Retry

MAX_CRASHES = 2
_LONGEST_BACKOFF = 60
_LONGEST_RETRY_AFTER = 24 * 3600


def apply(run: LockedRun, outcome: Outcome, mail_seen: int) -> None:
    if isinstance(outcome, Continue | Complete):
        run.set(step=run.step + 1, retries=0, deaths=0, crashes=0)
    if run.cancel_requested:
        run.end(Status.CANCELLED)
        return
    match outcome:
        case Continue() | Interrupted():
            run.enqueue()
        case Block() if run.mail > mail_seen:
            run.enqueue()
        case Block(reason, requests):
            run.block(requests, reason)
        case Complete(output):
            run.end(Status.COMPLETED, output=output)
        case Fail(error):
            run.end(Status.FAILED, error=error.model_dump())
        case Retry():
            _retry(run, outcome)
        case Crashed(how):
            _crash(run, how)


def _retry(run: LockedRun, retry: Retry) -> None:
    if run.retries >= retry.limit:
        message = f"{retry.error.message} (still failing after {run.retries} retries)"
        run.end(Status.FAILED, error=retry.error.model_dump() | {"message": message})
        return
    backoff = min(2**run.retries, _LONGEST_BACKOFF) * random.uniform(0.5, 1)
    seconds = max(backoff, min(retry.after or 0, _LONGEST_RETRY_AFTER))
    until = run.now + timedelta(seconds=seconds)
    run.set(retries=run.retries + 1)
    run.emit("run.retrying", retry=run.retries, seconds=round(seconds, 3), error=str(retry.error))
    request = {"id": f"retry-{run.step}-{run.retries}", "kind": "retry", "until": until.isoformat()}
    run.park([request], f"Retry {run.retries} of {retry.limit} is due at {until:%X} UTC, after {retry.error}", until)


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
    run.end(Status.FAILED, error=RunError(type="TurnCrashed", message=message).model_dump())
