"""Gathers what is stored of a plan or a job."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from turnkeeper import kinds
from turnkeeper.errors import InvalidInput
from turnkeeper.model import RunInfo, Status
from turnkeeper.plans import progress
from turnkeeper.plans.orders import JobOrder, PlanOrder, job_fingerprint
from turnkeeper.plans.progress import JobProgress
from turnkeeper.plans.schema import Job, Plan
from turnkeeper.plans.states import Evidence, JobState, Place, PlanState
from turnkeeper.store.coding.jobs import skipped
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
        plan_id, job = run.parent_id, JobOrder.model_validate_json(_input(connection, run.id)).job
        status = runs.progress(connection, plan_id)[0] if plan_id else None
        found = _jobs(connection, [_runs.id == run.id], status, {run.name: job}, evidence)
        _mark_skipped(found, skipped(connection, plan_id) if plan_id else {})
        return Report(jobs=found)
    if not kinds.of(run).has_jobs:
        raise InvalidInput(f"Only plans and jobs have a report, and run {run.id} is of the kind {run.kind}.")
    plan = PlanOrder.model_validate_json(_input(connection, run.id)).unrolled
    state = PlanState.model_validate(runs.checkpoint(connection, run.id))
    own = [_runs.parent_id == run.id, tables.of_kind(lambda kind: kind.has_workspace)]
    children = _jobs(connection, own, run.status, plan.jobs, evidence)
    # The first run with a job's name is that job's: those of the acceptance start after all others.
    started = {each.name: each for each in reversed(children)}
    for name, body in records.read_prefix(connection, run.id, "job/").items():
        if (result := json.loads(body)).get("earlier") or (result.get("taken_by") and name[4:] in state.elsewhere):
            started[name[4:]] = progress.of_a_ticket(name[4:], result)
    skips = skipped(connection, run.id)
    started = {name: JobProgress(name=name) for name in skips} | started
    _mark_skipped(started.values(), skips)
    jobs = progress.of_a_plan(plan, started)
    for each in jobs if run.status == Status.CANCELLED else ():
        if each.status in ("pending", "held back"):
            each.status, each.blocker = "cancelled", None
    report = Report(
        phase=state.phase, jobs=jobs, acceptance=[each for each in children if each.id in state.checking.values()]
    )
    for name, place in state.places.items():
        report.repos[name] = _repo(connection, place, [job for job in jobs if job.repo == name and job.id])
    approved = (answer for answer in state.answers.values() if "check" in answer)
    report.approvals = [{name: answer[name] for name in ("check", "by", "commits")} for answer in approved]
    if not run.status.ended:
        report.forecast_seconds = progress.forecast(jobs, _past(connection, plan, jobs), plan.max_parallel)
    return report


def attached(connection: sa.Connection, run_id: str) -> Counter[str]:
    """The statuses of the plans that were attached below a run."""
    return Counter(row.status for row in runs.descendants(connection, run_id) if kinds.of(row).has_jobs)


def _input(connection: sa.Connection, run_id: str) -> str:
    return records.read(connection, run_id, ["input"])["input"]


def _mark_skipped(jobs: Iterable[JobProgress], skips: Mapping[str, Any]) -> None:
    for job in jobs:
        if job.name in skips and job.status in ("pending", "failed", "cancelled", "completed"):
            job.status, job.blocker = "skipped", progress.outcome({"skipped": skips[job.name]})
            job.stage, job.next_action, job.other_actions = None, None, []


def _repo(connection: sa.Connection, place: Place, jobs: list[JobProgress]) -> dict[str, Any]:
    """The plan may not have heard of a job's merge yet, and a cancelled one never does."""
    landed, events = place.landed, tables.events.c
    for job in jobs if place.landed else ():
        job.landed = job.landed or (place.landed if (job.output or {}).get("merged") else None)
    if not landed and (merged := {job.id: job.landed for job in jobs if job.landed}):
        last = sa.select(events.run_id).where(events.run_id.in_(merged), events.type == "merge.landed")
        landed = merged.get(connection.scalar(last.order_by(events.at.desc()).limit(1)))
    known = {"into": str(place.into), "base": place.base, "tree": place.tree, "landed": landed}
    return {"url": place.into.url, "commit": place.landing and place.landing.new, **known}


def _jobs(
    connection: sa.Connection, conditions: list[Any], plan: Status | None, specs: Mapping[str, Job], evidence: bool
) -> list[JobProgress]:
    query = sa.select(_runs.id, _runs.checkpoint).where(*conditions).order_by(_runs.created_at, _runs.id)
    states = {row.id: JobState.model_validate(row.checkpoint or {}) for row in connection.execute(query)}
    found = runs.get_all(connection, states)
    with_agents = {name for name, spec in specs.items() if spec.has_an_agent}
    jobs = [progress.of_a_run(found[it], state, plan, found[it].name in with_agents) for it, state in states.items()]
    for job in jobs if evidence else ():
        bodies = records.read_prefix(connection, job.id or "", "evidence/")
        job.evidence = [Evidence.model_validate_json(body) for _, body in sorted(bodies.items())]
    return jobs


def _past(connection: sa.Connection, plan: Plan, jobs: list[JobProgress]) -> dict[str, list[float]]:
    past: dict[str, list[float]] = {}
    for job in (each for each in jobs if not each.is_done):
        same = _runs.fingerprint == job_fingerprint(plan.name, job.name, plan.repos[job.repo or ""].url)
        query = sa.select(_runs.seconds, _runs.below).where(tables.PAST_JOB, same).order_by(_runs.ended_at.desc())
        past[job.name] = [
            row.seconds + row.below.get("seconds", 0) for row in connection.execute(query.limit(_PAST_RUNS))
        ]
        if not past[job.name]:
            break
    return past
