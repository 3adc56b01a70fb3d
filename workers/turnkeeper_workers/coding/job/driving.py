"""A job that has children attached. They merge into its integration branch, which it takes in after them."""

from __future__ import annotations

from turnkeeper.model import Status
from turnkeeper.plans.orders import integration_of
from turnkeeper_workers.coding.git import integration
from turnkeeper_workers.coding.git.mirror import Conflict
from turnkeeper_workers.coding.job import guards, repairing, snapshots
from turnkeeper_workers.coding.job.context import JobTurn
from turnkeeper_workers.engine.outcomes import Block, NextTurn, Outcome
from turnkeeper_workers.engine.turn import actions


def await_children(job: JobTurn) -> Outcome | None:
    if not (live := job.fleet.live_below(lambda kind: kind.has_jobs)):
        return None
    waiting = job.wait_for("jobs")
    return Block(live[0].reason or "") if all(each.status == Status.BLOCKED for each in live) else waiting


def cancel_children(job: JobTurn) -> Outcome | None:
    live = job.fleet.live_below(lambda kind: kind.has_jobs) if job.state.driving else []
    job.changes.actions += [actions.cancel(each.id) for each in live]
    return job.wait_for("jobs") if live else None


def has_brought_commits(job: JobTurn) -> bool:
    tip = _tip(job) if job.state.driving else None
    return bool(tip) and not job.mirror.contains(job.saved.head, tip or "")


def gather(job: JobTurn) -> Outcome:
    if children := await_children(job):
        return children
    if tip := _tip(job):
        new = job.mirror.combine(job.saved.head, tip, f"Merge the jobs that {job.order.name} started\n")
        if isinstance(new, Conflict):
            job.state.stage = job.merge_stage.name
            repairing.after_a_conflict(job, tip, "its children's", new.files)
            return NextTurn()
        if new != job.saved.head:
            job.workspace.move_to(job.mirror.snapshot_of(new))
            snapshots.save(job, "agent")
            guards.check_commits(job)
    job.state.driving = False
    return NextTurn()


def _tip(job: JobTurn) -> str | None:
    return integration.tip(job.mirror, integration_of(job.id, job.order.repo, job.state.attempt))
