"""What an operator or an application can do to a run."""

from __future__ import annotations

from typing import Any

from turnkeeper import kinds, processes
from turnkeeper.errors import InvalidInput, KeyConflict, WrongStatus
from turnkeeper.model import RunError, Status
from turnkeeper.plans.items import MAX_TEXT_BYTES
from turnkeeper.store.db import tables
from turnkeeper.store.run import budgets, runs, trees
from turnkeeper.store.run.transitions import LockedRun
from turnkeeper.store.thread import order
from turnkeeper.store.waits import inbox, requests

_ANSWERED_BY = {
    "approved": ("approval", "unsafe_call"),
    "denied": ("approval", "external", "unsafe_call"),
    "supplied": ("external", "unsafe_call"),
}


def pause(run: LockedRun) -> None:
    """Below a paused job or plan, the stages that run finish, except reviews, and no other starts."""
    if run.cancel_requested:
        raise WrongStatus(f"Run {run.id} is being stopped, so there is nothing to pause.")
    if run.status == Status.RUNNING:
        run.set(pause_requested=True, reason=run.reason or "Pausing after this turn.")
        run.emit("run.pause_requested")
    elif run.status in (Status.QUEUED, Status.WAITING):
        run.pause()
    elif run.status != Status.PAUSED:
        raise WrongStatus(f"Run {run.id} is {run.status}, so there is nothing to pause.")
    for each in _supervised(run):
        for request in each.requests("child"):
            if request.get("yields"):
                trees.cancel(each.relative(request["child_id"]), RunError(type="Paused", message="Its job was paused."))


def heed_pause(run: LockedRun) -> bool:
    """Whether a run above is paused. This one then pauses at the end of its turn."""
    above = (each for each in run.ancestors() if kinds.of(each).supervises)
    if any(each.status == Status.PAUSED or each.pause_requested for each in above):
        run.set(pause_requested=True)
    return bool(run.pause_requested)


def resume(run: LockedRun) -> None:
    """A job or a plan takes along whatever below it is paused or blocked, and needs no decision."""
    if run.status.ended:
        raise WrongStatus(f"Run {run.id} is {run.status}. `resume` is for a paused or blocked run; see `retry`.")
    tree = _supervised(run)
    for each in tree:
        _refuse_beside_an_orphan(each)
    undecided = [each for each in tree if each.status == Status.BLOCKED and each.requests(*requests.BLOCKING)]
    held_up = {above.id for each in undecided for above in (each, *each.ancestors())}
    free = [each for each in tree if each.status in (Status.BLOCKED, Status.PAUSED) and each.id not in held_up]
    if run.status == Status.BLOCKED and not free:
        raise WrongStatus(f"Run {undecided[0].id} needs a decision. {undecided[0].reason}")
    for each in tree:
        if each not in undecided:
            _resume(each)


def _supervised(run: LockedRun) -> list[LockedRun]:
    rows = runs.descendants(run.connection, run.id, live=True) if kinds.of(run).supervises else []
    return [run, *(run.relative(row.id) for row in rows)]


def _refuse_beside_an_orphan(run: LockedRun) -> None:
    """Its host's worker closes the request when the process is gone. On that host, this can see for itself."""
    for request in run.requests("orphan"):
        identity = request["process"]
        if processes.find(identity) or not processes.is_from_here(identity):
            raise WrongStatus(
                f"Process {identity['pid']} of run {run.id} still lives on the host {identity['host']}, and has lost "
                "its supervisor. End it or let it finish, then resume."
            )


def _resume(run: LockedRun) -> None:
    if run.status == Status.BLOCKED and not kinds.of(run).runs_user_code:
        run.post("resume")
    if run.status == Status.PAUSED and (run.due_at is None or run.due_at > run.now):
        due_at = run.due_at
        run.park(run.reason)
        run.set(due_at=due_at)
        budgets.block_if_descendants_are(run)
    elif run.status in (Status.PAUSED, Status.BLOCKED):
        run.set(deaths=0 if run.status == Status.BLOCKED else run.deaths)
        run.enqueue()
    else:
        if run.pause_requested and not run.cancel_requested:
            run.set(pause_requested=False, reason=None)
            run.emit("run.resumed")
        return
    run.emit("run.resumed")


def retry(run: LockedRun, keep_work: bool = False, *, by_its_plan: bool = False) -> None:
    """Go on from the turn at which the run failed or was cancelled, with the children that ended because it did."""
    if run.status not in (Status.FAILED, Status.CANCELLED):
        raise WrongStatus(f"Run {run.id} is {run.status}. `retry` is for a failed or cancelled run.")
    if kinds.of(run).has_process:
        raise WrongStatus(f"Run {run.id} is a command, which runs only once. Retry its job.")
    if keep_work and not kinds.of(run).supervises:
        raise InvalidInput("Keeping the work is an option for jobs and plans. Any other retry always keeps it.")
    if kinds.of(run).has_workspace and not by_its_plan:
        reopen_the_plan_of(run)
    if run.position:
        order.line_up_again(run)
    for each in (run, *(trees.revive(run) if run.children else ())):
        each.set(error=None, output=None, retries=0, crashes=0, swept=False)
        each.void_draft()
        each.post("retry", keep_work=keep_work)
        each.enqueue()
        each.emit("run.retried")


def reopen_the_plan_of(job: LockedRun) -> None:
    """For a job that goes on after all. The plan's other failures stay as they are."""
    if not job.parent_id:
        return
    plan, *above = (each for each in job.ancestors() if kinds.of(each).supervises)
    if plan.status == Status.CANCELLED or plan.cancel_requested:
        raise WrongStatus(f"Job {job.id} goes on only with its plan, which was stopped: turnkeeper retry {plan.id}")
    if ended := next((each for each in above if each.status.ended), None):
        raise WrongStatus(f"Job {job.id} works for run {ended.id}, which has ended. Retry or rework that.")
    for driver in [each for each in above if kinds.of(each).has_workspace][:1]:
        driver.post("attached")
    plan.post("reopen", name=job.name, id=job.id)
    reopen(plan)


def reopen(plan: LockedRun) -> None:
    if plan.status.ended:
        plan.set(error=None, output=None, retries=0, crashes=0)
        plan.emit("run.reopened")
    plan.enqueue() if plan.status.ended or plan.status == Status.BLOCKED else plan.wake()


def send(run: LockedRun, text: Any, end: bool, by: str, request_id: str | None, key: str | None) -> None:
    """The run takes the message at its next turn, or at once if it waits for one. A request may be a descendant's."""
    if key is not None and _was_sent(run, text, end, key, request_id is not None):
        return
    if request_id is not None:
        owners = [
            each
            for each in _asking(run)
            for request in each.requests("message")
            if request["id"] == request_id and not requests.is_due(request, each.now)
        ]
        if not owners:
            raise WrongStatus(f"Run {run.id} has no open request {request_id!r:.80} for a message.")
        [run] = owners
    if kinds.of(run).has_workspace:
        _refuse_for_a_job(run, text)
    elif not kinds.of(run).runs_user_code:
        raise WrongStatus(f"Run {run.id} is a {run.kind}, and only agents, workflows and jobs take messages.")
    elif run.status.ended or run.cancel_requested:
        advice = "Continue it with `follow-up`." if kinds.of(run).has_transcript else "It takes no messages."
        advice = "Start another run in its thread." if run.position else advice
        raise WrongStatus(f"Run {run.id} is {'being stopped' if run.cancel_requested else run.status}. {advice}")
    requests.expire(run)
    waiting = [request for request in run.requests("message") if request_id in (None, request["id"])]
    if len(waiting) > 1:
        listed = ", ".join(f"{request['id']} ({request['prompt']!r:.60})" for request in waiting)
        raise InvalidInput(f"Run {run.id} waits for {len(waiting)} messages, so name one with --request: {listed}.")
    run.post("message", key=key, text=text, end=end, by=by, request=waiting[0]["id"] if waiting else None)
    run.emit("message.received", by=by)
    if waiting:
        # Closing the request here is what keeps its time-out from answering it too.
        run.close(*waiting)
        run.emit("request.answered", request=waiting[0]["id"], decision="sent", by=by)
        run.wake()


def _refuse_for_a_job(job: LockedRun, text: Any) -> None:
    """One that has failed or was cancelled keeps a message for its retry."""
    if job.status == Status.COMPLETED:
        raise WrongStatus(f"Job {job.id} has completed. To send it back: turnkeeper rework {job.id} NOTE")
    if text is None and job.requests("message"):
        return
    if not isinstance(text, str) or len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
        raise InvalidInput(f"A message to a job is a text of up to {MAX_TEXT_BYTES // 1000} kB, with no files.")


def _was_sent(run: LockedRun, text: Any, end: bool, key: str, may_be_below: bool) -> bool:
    below = runs.descendants(run.connection, run.id) if may_be_below and run.children else []
    sent = inbox.with_key(run.connection, [run.id, *(row.id for row in below)], key)
    if sent and (sent["text"], sent["end"]) != (text, end):
        raise KeyConflict(f"Run {run.id} has had another message with the key {key!r}. Use a new key for this one.")
    return sent is not None


def _asking(run: LockedRun) -> list[LockedRun]:
    rows = runs.descendants(run.connection, run.id, tables.runs.c.waiting_for, live=True) if run.children else []
    return [run, *(run.relative(row.id) for row in rows if row.waiting_for)]


def answer(run: LockedRun, request_id: str | None, decision: str, by: str, **details: Any) -> None:
    """Answer a request of the run's or of a descendant's. One whose time has passed has timed out, noticed or not."""
    pending = [
        (each, request)
        for each in _asking(run)
        for request in each.requests("approval", "external", "unsafe_call")
        if not (each.cancel_requested or requests.is_due(request, each.now))
    ]
    fitting = [pair for pair in pending if pair[1]["kind"] in _ANSWERED_BY[decision]]
    matching = [pair for pair in fitting if request_id in (None, pair[1]["id"])]
    listed = ", ".join(f"{request['id']} ({request['kind']}: {request['tool']})" for _, request in pending)
    if not pending:
        raise WrongStatus(f"Run {run.id} is {run.status}, and has no open request: it was answered, or timed out.")
    if not matching:
        named = f" {request_id!r:.80}" if request_id else ""
        raise WrongStatus(f"Run {run.id} has no open request{named} that can be {decision}. It has: {listed}.")
    if len(matching) > 1:
        raise InvalidInput(f"Run {run.id} has {len(matching)} open requests, so name one with --request: {listed}.")
    [(owner, request)] = matching
    if details.get("args") is not None and request["kind"] != "approval":
        raise InvalidInput("A call that may have run can be repeated only with the same arguments.")
    if details.get("args") is not None and "prompt" in request:
        raise InvalidInput("This approval is of a question, and not of a call, so it has no arguments to change.")
    if details.get("args") is not None and request.get("schema"):
        from turnkeeper import arguments  # jsonschema is slow to import.

        arguments.check(request["tool"], details["args"], request["schema"])
    requests.answer(owner, request, decision, by, **details)


def wake_if_due(run: LockedRun) -> None:
    if run.status == Status.WAITING and run.due_at and run.due_at <= run.now:
        requests.expire(run)
        run.park(run.reason) if run.requests("retry", "delay", "stopping") else run.enqueue()
