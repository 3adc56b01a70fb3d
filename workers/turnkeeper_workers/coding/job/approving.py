"""A stage that a person decides. The approval is of one commit."""

from __future__ import annotations

from turnkeeper.plans.schema import Stage
from turnkeeper_workers.coding.job import prompts, repairing, snapshots
from turnkeeper_workers.coding.job.context import JobTurn
from turnkeeper_workers.engine.outcomes import NextTurn, Outcome
from turnkeeper_workers.engine.turn import actions


def ask(job: JobTurn) -> Outcome:
    state, stage = job.state, job.stage
    state.asked = state.asked or job.new_request_id()
    snapshots.share_if_possible(job)
    job.changes.actions.append(actions.release("plan:"))
    about = {"job": job.order.name, "commit": job.saved.head, "workspace": str(job.workspace.folder)}
    question = prompts.filled(job, stage.approval or "")
    return job.wait_for("approval", state.asked, tool=stage.name, prompt=question, args=about, timeout=stage.timeout)


def decide(job: JobTurn, stage: Stage) -> Outcome:
    answer, job.state.answer, job.state.asked = job.state.answer or {}, None, None
    failure = objection(answer)
    job.record("approval", failure, by=answer["by"])
    repairing.after_a_verdict(job, stage, failure)
    return NextTurn()


def objection(answer: dict[str, str | None]) -> str | None:
    if answer["decision"] == "timeout":
        return "Nobody answered in time."
    return (
        None if answer["decision"] == "approved" else f"{answer['by']} denied it. {answer.get('reason') or ''}".strip()
    )
