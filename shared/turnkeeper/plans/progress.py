"""Where each job of a plan stands, and how long the rest may take."""

from __future__ import annotations

import graphlib
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from turnkeeper.model import RunInfo, Status
from turnkeeper.plans.schema import Plan
from turnkeeper.plans.states import Evidence, JobState


class JobProgress(BaseModel):
    name: str
    repo: str | None = None
    needs: list[str] = []
    id: str | None = None
    status: str = "pending"
    """A run's status, or `pending` or `held back` for a job that has none."""
    stage: str | None = None
    blocker: str | None = None
    next_action: str | None = None
    seconds: float = 0
    output: Any = None
    evidence: list[Evidence] | None = None


def of_a_run(run: RunInfo, state: JobState) -> JobProgress:
    asked = next((each for each in run.waiting_for if each.needs_a_person), None)
    actions = {
        Status.BLOCKED: f"turnkeeper resume {run.id}",
        Status.PAUSED: f"turnkeeper resume {run.parent_id or run.id}",
        Status.FAILED: f"turnkeeper retry {run.parent_id or run.id}",
        Status.CANCELLED: f"turnkeeper retry {run.parent_id or run.id}",
        Status.COMPLETED: f"turnkeeper merge {run.id}" if (run.output or {}).get("workspace") else None,
    }
    is_working = state.launch and run.status == Status.WAITING and not asked
    action = actions.get(run.status, f"turnkeeper logs {run.id} --follow" if is_working else None)
    if asked and asked.kind == "approval":
        action = f"turnkeeper approve {asked.run_id} --request {asked.id}"
    elif asked and asked.kind == "budget":
        action = f"turnkeeper resume {getattr(asked, 'owner', run.id)} --budget MEASURE=AMOUNT"
    activity = f" ({state.launch.activity})" if state.launch and state.launch.activity != "work" else ""
    return JobProgress(
        name=run.name,
        id=run.id,
        status="running" if is_working else run.status,
        stage=None if run.status == Status.COMPLETED else f"{state.stage or ''}{activity}".strip() or None,
        blocker=run.error.message if run.error else None if is_working else run.reason,
        next_action=action,
        seconds=run.usage.seconds,
        output=run.output,
    )


def of_a_plan(plan: Plan, started: Mapping[str, JobProgress]) -> list[JobProgress]:
    """Each job comes after those that it needs."""
    jobs: dict[str, JobProgress] = {}
    for name in in_order(plan):
        spec = plan.jobs[name]
        jobs[name] = job = started.get(name) or JobProgress(name=name)
        job.repo, job.needs = plan.repo_of(spec), spec.needs
        if job.id is None and (missing := [need for need in spec.needs if jobs[need].status != "completed"]):
            job.blocker = f"It needs {', '.join(missing)}."
            if any(jobs[need].status in ("failed", "cancelled", "held back") for need in missing):
                job.status = "held back"
    return list(jobs.values())


def in_order(plan: Plan) -> list[str]:
    return list(graphlib.TopologicalSorter({name: job.needs for name, job in plan.jobs.items()}).static_order())


def forecast(jobs: Sequence[JobProgress], past: Mapping[str, Sequence[float]], max_parallel: int) -> float | None:
    """The longest chain of needs, or all the work shared out, whichever is longer. None if a job has no past."""
    ends: dict[str, float] = {}
    work = 0.0
    for job in jobs:
        if job.status != "completed" and not past.get(job.name):
            return None
        left = 0 if job.status == "completed" else max(statistics.median(past[job.name]) - job.seconds, 0)
        ends[job.name] = max((ends[need] for need in job.needs), default=0) + left
        work += left
    return round(max([work / max_parallel, *ends.values()]), 1)
