"""Where each job of a plan stands, and how long the rest may take."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from turnkeeper import kinds, next_steps
from turnkeeper.model import RunInfo, Status, Usage
from turnkeeper.plans.schema import Plan
from turnkeeper.plans.states import Evidence, JobState


class JobProgress(BaseModel):
    name: str
    repo: str | None = None
    needs: list[str] = []
    id: str | None = None
    status: str = "pending"
    """A run's status, or one of `pending`, `stopping`, `held back`, `skipped`, `done earlier` and `taken`."""
    stage: str | None = None
    blocker: str | None = None
    next_action: str | None = None
    other_actions: list[str] = []
    seconds: float = 0
    usage: Usage | None = None
    landed: str | None = None
    """The commit with which its work is on the repository's branch."""
    branch: str | None = None
    pull_request: str | None = None
    unread: int = 0
    """Messages that no agent has been given."""
    output: Any = None
    evidence: list[Evidence] | None = None

    @property
    def is_done(self) -> bool:
        return self.status in ("completed", "skipped", "done earlier")


def of_a_run(run: RunInfo, state: JobState, plan: Status | None, has_an_agent: bool) -> JobProgress:
    asked = next((each for each in run.waiting_for if each.needs_a_person), None)
    is_working = state.launch and run.status == Status.WAITING and not (asked or state.polling_since)
    has_a_workspace = bool((run.output or {}).get("workspace") if run.status.ended else state.saved)
    actions = next_steps.for_a_job(run, plan, has_an_agent=has_an_agent, has_a_workspace=has_a_workspace)
    actions = actions or [f"turnkeeper logs {run.id} --follow"] * bool(is_working)
    activity = f" ({state.launch.activity})" if state.launch and state.launch.activity not in ("work", "until") else ""
    question = asked and asked.kind == "message" and f"It asks: {getattr(asked, 'prompt', '')}"
    is_on_the_branch = state.target and state.target.is_branch
    return JobProgress(
        name=run.name,
        id=run.id,
        status="stopping" if run._is_stopping else "running" if is_working else run.status,
        stage=None if run.status == Status.COMPLETED else f"{state.stage or ''}{activity}".strip() or None,
        blocker=run.error.message if run.error else None if is_working else question or run.reason,
        next_action=next(iter(actions), None),
        other_actions=actions[1:],
        seconds=run.usage.seconds,
        usage=run.usage,
        landed=state.last_merge if is_on_the_branch else None,
        branch=state.branch,
        pull_request=state.pull_request,
        unread=len(state.unread),
        output=run.output,
    )


def of_a_ticket(name: str, result: Mapping[str, Any]) -> JobProgress:
    """One that another run has."""
    status = "taken" if result.get("taken_by") else "skipped" if result.get("skipped") else "done earlier"
    facts: dict[str, Any] = {key: result.get(key) for key in ("branch", "pull_request")}
    return JobProgress(name=name, status=status, blocker=outcome(result), output=result, **facts)


def outcome(result: Mapping[str, Any]) -> str:
    """What became of a job's work, from its output."""
    facts = []
    if result.get("taken_by"):
        facts.append(f"run {result['taken_by']} has it")
    if skipped := result.get("skipped"):
        facts.append(f"skipped by {skipped['by']}" + f" ({skipped['reason']})" * bool(skipped["reason"]))
    if result.get("nothing_done"):
        facts.append("nothing was done: its agent changed no file")
    if merged := result.get("merged"):
        facts.append(
            f"merged{' into the integration branch' * str(result['into']).startswith('refs/')} as {merged[:12]}"
        )
    if result.get("pull_request") or result.get("branch"):
        facts.append(result.get("pull_request") or f"pushed to {result['branch']}")
    if result.get("earlier"):
        facts.append(f"in run {result['earlier']}")
    return ", ".join(facts)


def landed(run: RunInfo) -> str:
    """For a list: where the work of a job or a plan is, in a few words."""
    if not (kinds.of(run).supervises and run.status.ended and run.output):
        return ""
    if kinds.of(run).has_jobs:
        repos = [f"{it['into']} {it['merged'][:12]}" for it in run.output["repos"].values() if it["merged"]]
        pushed = sum(bool(it.get("branch")) and not it.get("earlier") for it in run.output["jobs"].values())
        return ", ".join(repos + [f"{pushed} pushed"] * bool(pushed)) or "no"
    job = run.output
    if job["merged"]:
        return "integrated" if str(job["into"]).startswith("refs/") else f"{job['into']} {job['merged'][:12]}"
    return str(job.get("pull_request") or job.get("branch") or ("nothing done" if job.get("nothing_done") else "no"))


def of_a_plan(plan: Plan, started: Mapping[str, JobProgress]) -> list[JobProgress]:
    """Each job comes after those that it needs."""
    jobs: dict[str, JobProgress] = {}
    for name in plan.in_order():
        spec = plan.jobs[name]
        jobs[name] = job = started.get(name) or JobProgress(name=name)
        job.repo, job.needs = plan.repo_of(spec), spec.needs
        if job.status == "pending" and (missing := [need for need in spec.needs if not jobs[need].is_done]):
            job.blocker = f"It needs {', '.join(missing)}."
            if any(jobs[need].status in ("failed", "cancelled", "held back", "taken") for need in missing):
                job.status = "held back"
    return list(jobs.values())


def forecast(jobs: Sequence[JobProgress], past: Mapping[str, Sequence[float]], max_parallel: int) -> float | None:
    """The longest chain of needs, or all the work shared out, whichever is longer. None if a job has no past."""
    ends: dict[str, float] = {}
    work = 0.0
    for job in jobs:
        if not job.is_done and not past.get(job.name):
            return None
        left = 0 if job.is_done else max(statistics.median(past[job.name]) - job.seconds, 0)
        ends[job.name] = max((ends[need] for need in job.needs), default=0) + left
        work += left
    return round(max([work / max_parallel, *ends.values()]), 1)
