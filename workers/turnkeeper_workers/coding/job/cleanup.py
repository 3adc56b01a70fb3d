"""The ends of a job, and what each leaves of its workspace."""

from __future__ import annotations

from typing import Any

from turnkeeper.model import RunError, Status
from turnkeeper_workers.coding.git.program import CutShort
from turnkeeper_workers.coding.job import driving, guards, merging, reviewing, snapshots, verdicts
from turnkeeper_workers.coding.job.context import Blocked, Failed, JobTurn
from turnkeeper_workers.coding.job.stage_result import StageResult
from turnkeeper_workers.engine.outcomes import CleanedUp, Complete, Fail, NextTurn, Outcome
from turnkeeper_workers.engine.turn import actions


def complete(job: JobTurn) -> Outcome:
    if children := driving.cancel_children(job):
        return children
    state, spec = job.state, job.order.job
    if is_pushed := bool(state.branch and spec.pushes):
        snapshots.share(job)
    if state.landed or is_pushed or job.saved.head == state.base:
        snapshots.remove_the_workspace(job)
        if job.state.ref:
            job.mirror.forget(job.workspace.refs, contained_in=job.saved.head)
        job.state.ref = job.state.ref if job.state.shared else None
    else:
        snapshots.share(job)
    summary = _summary(job) | ({"nothing_done": True} if job.has_done_nothing else {})
    is_owed = spec.has_an_agent and job.saved.head == state.base and (spec.merges or spec.pushes)
    is_up_to_its_plan = state.last_merge and not job.target.is_branch
    if job.order.ticket and not (is_owed or is_up_to_its_plan):
        job.changes.actions.append(actions.finish_ticket(job.order.ticket, {"id": job.id, **summary}))
    return Complete(summary)


def fail(job: JobTurn, error: RunError) -> Outcome:
    if children := driving.cancel_children(job):
        return children
    state = job.state
    if state.undo and job.workspace.build == state.build:  # A person may go on from these files.
        snapshots.undo_what_a_check_changed(job)
    snapshots.share_if_possible(job)
    if state.by_hand or state.tries >= job.order.job.tries:
        return Fail(error, _summary(job))
    job.emit("job.retrying", tries=state.tries, ref=state.ref, error=error.model_dump(exclude={"traceback"}))
    job.state = state.afresh(tries=state.tries + 1)
    return NextTurn()


def after_a_cancel(job: JobTurn) -> Outcome:
    """Its children have ended by now, so nothing works in the workspace."""
    state = job.state
    if state.saved and merging.has_landed(job):
        state.driving = False
        return complete(job)
    if job.workspace.build == state.build:
        _save_everything(job)
        state = job.state
        snapshots.share_if_possible(job)
    state.launch = state.asked = state.answer = state.by_hand = None
    state.cleared, state.questions, state.polling_since, state.resting = False, {}, None, None
    if job.workspace.build != state.build or not guards.stranded(job):
        snapshots.remove_the_workspace(job)
    return CleanedUp(_summary(job))


def _save_everything(job: JobTurn) -> None:
    state, launch = job.state, job.state.launch
    job.workspace.reclaim(job.saved.head, killed=True)
    try:
        child = launch and job.fleet.look([launch.child])[launch.child]
        if launch and child and child.status == Status.COMPLETED and not state.questions:
            verdicts.judge(job, launch, child)  # It has been paid for, and `retry` goes on from here.
        elif launch and child and launch.activity == "review":
            reviewing.refuse_changes(job, StageResult.of(job, launch, child))
        elif launch and (launch.activity in ("test", "setup") or (state.trouble and state.trouble.theirs)):
            snapshots.go_back_to(job, job.saved)
        elif state.tampered:
            snapshots.set_aside(job, job.workspace.snapshot().commit)
        else:
            snapshots.save(job, "command" if launch and not launch.agent else "agent")
    except CutShort:
        job.roll_back()
        job.workspace.reclaim(job.saved.head, killed=True)
        snapshots.save(job, "agent")
    except Blocked as obstacle:
        state.blocked = f"{obstacle}, then: turnkeeper resume {job.id}"
    except Failed as failure:
        state.error = failure.error


def _summary(job: JobTurn) -> dict[str, Any]:
    state = job.state
    more: dict[str, Any] = {"branch": state.branch, "pull_request": state.pull_request, "unread": len(state.unread)}
    more |= {"changed_by_reviewer": state.tampered}
    return {
        "repo": job.order.repo_name,
        "base": state.base,
        "commit": state.saved and state.saved.head,
        "merged": state.last_merge,
        "into": state.target and str(state.target),
        "by_hand": state.by_hand if state.landed else None,
        "ref": state.ref,
        "workspace": str(job.workspace.folder) if job.workspace.folder.exists() else None,
        **{name: value for name, value in more.items() if value},
    }
