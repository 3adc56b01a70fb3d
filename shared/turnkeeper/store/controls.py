"""What an operator can do to a run. Each control may be repeated."""

from __future__ import annotations

from typing import Any

from turnkeeper.errors import InvalidInput, WrongStatus
from turnkeeper.model import Status
from turnkeeper.store import workers
from turnkeeper.store.transitions import LockedRun


def cancel(run: LockedRun) -> None:
    """A turn in flight is asked to stop, and ends the run once its calls have. Any other run ends at once."""
    if run.status.ended:
        return
    if run.status == Status.RUNNING and run.worker in {worker.id for worker in workers.alive(run.connection)}:
        if not run.cancel_requested:
            run.set(cancel_requested=True, reason="Cancelling: its turn is being stopped.")
            run.emit("run.cancel_requested")
    else:
        run.fence()
        run.end(Status.CANCELLED)


def pause(run: LockedRun) -> None:
    if run.status == Status.RUNNING:
        run.set(pause_requested=True, reason=run.reason or "Pausing after this turn.")
    elif run.status in (Status.QUEUED, Status.WAITING):
        run.pause()
    elif run.status != Status.PAUSED:
        raise WrongStatus(f"Run {run.id} is {run.status}, so there is nothing to pause.")


def resume(run: LockedRun) -> None:
    if run.status.ended:
        raise WrongStatus(f"Run {run.id} is {run.status}. `resume` is for a paused or blocked run; see `retry`.")
    if run.status == Status.BLOCKED and run.waiting_for:
        raise WrongStatus(f"Run {run.id} needs a decision. {run.reason}")
    if run.status == Status.PAUSED and (run.due_at is None or run.due_at > run.now):
        run.park(run.waiting_for, run.reason, run.due_at)
    elif run.status in (Status.PAUSED, Status.BLOCKED):
        run.enqueue()
    else:
        if run.pause_requested and not run.cancel_requested:
            run.set(pause_requested=False, reason=None)
        return
    run.emit("run.resumed")


def retry(run: LockedRun) -> None:
    """Go on from the turn at which the run failed or was cancelled."""
    if run.status not in (Status.FAILED, Status.CANCELLED):
        raise WrongStatus(f"Run {run.id} is {run.status}. `retry` is for a failed or cancelled run.")
    run.set(error=None, retries=0, crashes=0)
    run.post("retry")
    run.enqueue()
    run.emit("run.retried")


def answer(run: LockedRun, request_id: str | None, decision: str, **details: Any) -> None:
    """Answer one request. It leaves `waiting_for` in the same write, so only one answer applies."""
    pending = [request for request in run.waiting_for if request["kind"] == "unsafe_call"]
    matching = [request for request in pending if request_id in (None, request["id"])]
    listed = ", ".join(f"{request['id']} ({request['tool']})" for request in pending)
    if not pending:
        raise WrongStatus(f"Run {run.id} is {run.status}, and has no request to answer.")
    if not matching:
        raise InvalidInput(f"Run {run.id} has no open request {request_id!r:.80}. It has: {listed}.")
    if len(matching) > 1:
        raise InvalidInput(f"Run {run.id} has {len(pending)} open requests, so name one: {listed}.")
    run.set(waiting_for=[request for request in run.waiting_for if request is not matching[0]])
    run.emit("request.answered", request=matching[0]["id"], decision=decision)
    run.post("answer", request=matching[0]["id"], decision=decision, **details)
    if run.status == Status.BLOCKED and len(pending) == 1:
        run.enqueue()
