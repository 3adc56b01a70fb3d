"""A job that has children attached. They merge into its integration branch, which it takes in after them."""

from __future__ import annotations

from turnkeeper.model import Status
from turnkeeper.plans.orders import integration_of
from turnkeeper_workers.coding.job import repairing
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
    message = f"Merge the jobs that {job.order.name} started\n"
    if not (tip := _tip(job)) or repairing.take_in(job, job.merge_stage, tip, "its children's", message):
        job.state.driving = False
    return NextTurn()


def _tip(job: JobTurn) -> str | None:
    return job.mirror.tip(integration_of(job.id, job.order.repo, job.state.attempt))
