"""Gathers what is stored of a plan or a job."""

from __future__ import annotations

from collections import Counter
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from turnkeeper import kinds
from turnkeeper.errors import InvalidInput
from turnkeeper.model import RunInfo
from turnkeeper.plans import progress
from turnkeeper.plans.orders import PlanOrder, job_fingerprint
from turnkeeper.plans.progress import JobProgress
from turnkeeper.plans.schema import Plan
from turnkeeper.plans.states import Evidence, JobState, PlanState
from turnkeeper.store.db import tables
from turnkeeper.store.run import records, runs

_runs = tables.runs.c
_PAST_RUNS = 5


class Report(BaseModel):
    phase: str | None = None
    repos: dict[str, Any] = {}
    jobs: list[JobProgress] = []
    acceptance: list[JobProgress] = []
    """The runs that check the final trees."""
    approvals: list[dict[str, Any]] = []
    forecast_seconds: float | None = None


def gather(connection: sa.Connection, run: RunInfo, *, evidence: bool) -> Report:
    if kinds.of(run).has_workspace:
        return Report(jobs=_jobs(connection, [_runs.id == run.id], evidence))
    if not kinds.of(run).has_jobs:
        raise InvalidInput(f"Only plans and jobs have a report, and run {run.id} is of the kind {run.kind}.")
    plan = PlanOrder.model_validate_json(records.read(connection, run.id, ["input"])["input"]).plan
    state = PlanState.model_validate(runs.checkpoint(connection, run.id))
    children = _jobs(connection, [_runs.parent_id == run.id, tables.of_kind(lambda kind: kind.has_workspace)], evidence)
    # The first run with a job's name is that job's: those of the acceptance start after all others.
    jobs = progress.of_a_plan(plan, {each.name: each for each in reversed(children)})
    report = Report(
        phase=state.phase, jobs=jobs, acceptance=[each for each in children if each.id in state.checking.values()]
    )
    for name, place in state.places.items():
        known = {"into": str(place.into), "base": place.base, "tree": place.tree, "landed": place.landed}
        report.repos[name] = {"url": place.into.url, "commit": place.landing and place.landing.new, **known}
    approved = (answer for answer in state.answers.values() if "check" in answer)
    report.approvals = [{name: answer[name] for name in ("check", "by", "commits")} for answer in approved]
    if not run.status.ended:
        report.forecast_seconds = progress.forecast(jobs, _past(connection, plan, jobs), plan.max_parallel)
    return report


def attached(connection: sa.Connection, run_id: str) -> Counter[str]:
    """The statuses of the plans that were attached below a run."""
    return Counter(row.status for row in runs.descendants(connection, run_id) if kinds.of(row).has_jobs)


def _jobs(connection: sa.Connection, conditions: list[Any], evidence: bool) -> list[JobProgress]:
    query = sa.select(_runs.id, _runs.checkpoint).where(*conditions).order_by(_runs.created_at, _runs.id)
    states = {row.id: JobState.model_validate(row.checkpoint or {}) for row in connection.execute(query)}
    found = runs.get_all(connection, states)
    jobs = [progress.of_a_run(found[run_id], state) for run_id, state in states.items()]
    for job in jobs if evidence else ():
        bodies = records.read_prefix(connection, job.id or "", "evidence/")
        job.evidence = [Evidence.model_validate_json(body) for _, body in sorted(bodies.items())]
    return jobs


def _past(connection: sa.Connection, plan: Plan, jobs: list[JobProgress]) -> dict[str, list[float]]:
    past: dict[str, list[float]] = {}
    for job in (each for each in jobs if each.status != "completed"):
        same = _runs.fingerprint == job_fingerprint(plan.name, job.name, plan.repos[job.repo or ""].url)
        query = sa.select(_runs.seconds, _runs.below).where(tables.PAST_JOB, same).order_by(_runs.ended_at.desc())
        past[job.name] = [
            row.seconds + row.below.get("seconds", 0) for row in connection.execute(query.limit(_PAST_RUNS))
        ]
        if not past[job.name]:
            break
    return past
