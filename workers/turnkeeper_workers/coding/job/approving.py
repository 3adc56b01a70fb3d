"""A stage that a person decides. The approval is of one commit."""

from __future__ import annotations

from turnkeeper.plans.schema import Stage
from turnkeeper_workers.coding.job import repairing, snapshots
from turnkeeper_workers.coding.job.context import JobTurn
from turnkeeper_workers.engine.outcomes import NextTurn, Outcome, Wait
from turnkeeper_workers.engine.turn import actions
from turnkeeper_workers.steps import approvals


def ask(job: JobTurn) -> Outcome:
    state, stage = job.state, job.stage
    state.asked = state.asked or job.new_request_id()
    snapshots.share_if_possible(job)
    job.changes.actions.append(actions.release("plan:"))
    about = {"job": job.order.name, "commit": job.saved.head, "workspace": str(job.workspace.folder)}
    question = job.filled(stage.approval or "")
    job.changes.requests.append(approvals.request(state.asked, stage.name, about, stage.timeout, prompt=question))
    return Wait()


def decide(job: JobTurn, stage: Stage) -> Outcome:
    answer, job.state.answer, job.state.asked = job.state.answer or {}, None, None
    failure = approvals.Decision(answer).objection
    job.record("approval", failure, by=answer["by"])
    repairing.after_a_verdict(job, stage, failure)
    return NextTurn()
