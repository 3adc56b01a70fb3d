"""Plans as lines of text."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from turnkeeper.model import RunInfo, Usage, cost_of
from turnkeeper.plans import progress
from turnkeeper.plans.progress import JobProgress
from turnkeeper.plans.schema import Job, Plan, Stage
from turnkeeper.plans.tickets import Items
from turnkeeper.redaction import excerpt
from turnkeeper.store.coding.reports import Report

_MARKS = {
    "completed": "✓",
    "failed": "✗",
    "cancelled": "✗",
    "running": "▶",
    "blocked": "!",
    "held back": "-",
    "skipped": "-",
}
_DEEPEST = 8


def outline(plan: Plan, items: Items) -> Iterator[str]:
    yield f'Plan "{plan.name}": {len(plan.jobs)} job{"s" * (len(plan.jobs) > 1)}, up to {plan.max_parallel} at once'
    for name, repo in plan.repos.items():
        yield f"repo {name}: {repo.url}, into {repo.into or 'its HEAD'}"
    for name in plan.in_order():
        job = plan.jobs[name]
        facts = {"needs": job.needs, "writes": job.writes, "locks": job.locks}
        more = "".join(f"; {what} {', '.join(names)}" for what, names in facts.items() if names)
        yield f"job {name}, in {plan.repo_of(job)}{more}{'; sandboxed' * (plan.sandbox or job.sandbox)}"
        if job.each and name in items:
            yield f"  for each of {len(items[name])} items: {excerpt(', '.join(it.key for it in items[name]), 300)}"
        elif job.each and job.each.run:
            yield f"  for each item that {_shown(job.each.run)} prints at the start"
        yield from (f"  setup: {_shown(command)}" for command in plan.repos[plan.repo_of(job)].setup)
        yield from (f"  {stage.name}: {_stage(plan, job, stage)}" for stage in job.steps)
    if plan.integrates:
        yield "accept, with every job's checks, before any branch moves"
        yield from (f"  {check.name}: {_stage(plan, Job(stages=[check]), check)}" for check in plan.accept)


def graph(run: RunInfo, report: Report) -> Iterator[str]:
    """Each job is indented below the deepest of those that it needs."""
    depths: dict[str, int] = {}
    for job in report.jobs:
        depths[job.name] = depth = max((depths[need] + 1 for need in job.needs), default=0)
        yield from _job(job, "  " * min(depth, _DEEPEST))
    for job in report.acceptance:
        yield from _job(job, "")
    if report.phase in ("prepare", "jobs") and not run.status.ended:
        if report.forecast_seconds is None:
            yield "Time left: no forecast, as some of its jobs have never completed before."
        else:
            yield f"Time left: about {_duration(report.forecast_seconds)} of work on its jobs, going by past runs."


def _job(job: JobProgress, indent: str) -> Iterator[str]:
    needs = f" ← {', '.join(job.needs)}" * bool(job.needs)
    where = f" at {job.stage}" if job.stage else ""
    output = job.output or {}
    landed = f"merged as {job.landed[:12]}" if job.landed else None
    became = landed or progress.outcome(output or job.model_dump()) if job.id else None
    facts = "".join(f", {fact}" for fact in (became, job.usage and _cost(job.usage)) if fact)
    mark = "∅" if output.get("nothing_done") else _MARKS.get(job.status, "·")
    yield f"{indent}{mark} {job.name}{needs}: {job.status}{where}{facts}  {job.id or ''}".rstrip()
    if job.blocker and job.status not in ("pending", "held back"):
        yield f"{indent}    {job.blocker.splitlines()[0]}"
    if job.unread:
        yield f"{indent}    Messages that no agent has read yet: {job.unread}"
    if job.next_action:
        yield f"{indent}    next: {job.next_action}"
    yield from (f"{indent}    or:   {action}" for action in job.other_actions)


def _cost(usage: Usage) -> str:
    return "cost unknown" if usage.usd is None else cost_of(usage)


def _stage(plan: Plan, job: Job, stage: Stage) -> str:
    test = plan.repos[plan.repo_of(job)].test
    what = {
        "agent": f"the agent {' or '.join(stage.agent or ())}",
        "review": f"a review by {' or '.join(stage.review or ())}",
        "run": f"run {_shown(stage.run)}" if stage.run else "no command",
        "approval": f"ask {excerpt(stage.approval or '', 80)!r}",
        "merge": f"run {_shown(test)}, then merge" if test else "merge",
        "push": f"push to {job.branch or 'a branch of its own'}",
        "pull_request": f"push to {job.branch or 'a branch of its own'}, and open a pull request",
        "until": f"wait until {_shown(stage.until or '')} succeeds",
    }[stage.kind]
    what += f", verdict by {stage.verdict}" * (stage.verdict in ("commits", "reported"))
    what += f", checked by {_shown(stage.check)}" if stage.check else ""
    what += f", artifact {stage.artifact.path}" if stage.artifact else ""
    if (repair := job.repair_of(stage)) and repair.agent and repair.attempts:
        verb = "reworked" if stage.review else "repaired"
        what += f"; {verb} by {' or '.join(repair.agent)}, up to {repair.attempts}x"
    return what


def _shown(command: str | list[str]) -> str:
    return "`" + excerpt(" ".join((command if isinstance(command, str) else shlex.join(command)).split()), 100) + "`"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
