"""Starts the jobs that are ready, and says which may merge."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from turnkeeper.encoding import dumps
from turnkeeper.model import RunError, RunInfo, Status
from turnkeeper.plans import globs
from turnkeeper.plans.orders import Sibling, Target
from turnkeeper.plans.schema import Job
from turnkeeper.redaction import excerpt
from turnkeeper_workers.coding.git.listing import listed
from turnkeeper_workers.coding.plan.context import PlanTurn
from turnkeeper_workers.engine.outcomes import Complete, Fail, Outcome
from turnkeeper_workers.engine.turn import actions

_MOST_BLOCKED = 50


def schedule(run: PlanTurn) -> Outcome:
    state, found = run.state, run.fleet.look(run.state.open.values())
    jobs = {name: found[run_id] for name, run_id in state.open.items()}
    for name, job in jobs.items():
        if job.status == Status.COMPLETED:
            state.done.append(name)
            run.changes.records[f"job/{name}"] = dumps({"id": state.open.pop(name), **job.output})
    live = {name: job for name, job in jobs.items() if not job.status.ended}
    working = [job for job in live.values() if not _stands_still(job)]
    _let_merge(run, live)
    state.due = [name for name in state.due if name in state.open and name not in live]
    started = 0 if _is_held_up(live.values()) else _start_ready(run, list(live), run.plan.max_parallel - len(working))
    if live or started:
        # A job that waits for a lock goes on by itself only if some other job of the plan does, or holds none.
        some_can_go_on = started or any(not _is_locked_out(job) for job in working)
        return run.await_jobs(live.values(), some_can_go_on=bool(some_can_go_on))
    if state.open:
        return _failure(run, {name: jobs[name] for name in state.open})
    return run.enter("combine") if run.parsed.integrates else completion(run)


def completion(run: PlanTurn) -> Complete:
    stored = run.turn.read_prefix("job/") | run.changes.records
    jobs = {name: json.loads(stored[f"job/{name}"]) for name in run.state.done}
    merged = {job["repo"]: job["merged"] for job in jobs.values() if job["merged"] and not run.parsed.integrates}
    places = run.state.places.items()
    repos = {name: {"into": str(place.into), "merged": place.landed or merged.get(name)} for name, place in places}
    return Complete({"repos": repos, "jobs": jobs})


def _stands_still(job: RunInfo) -> bool:
    return job.status in (Status.BLOCKED, Status.PAUSED) or any(each.needs_a_person for each in job.waiting_for)


def _is_held_up(live: Iterable[RunInfo]) -> bool:
    """By a cause that further jobs would only meet too, each with a workspace and a base that goes stale."""
    blocked = [job for job in live if job.status == Status.BLOCKED]
    return len(blocked) >= _MOST_BLOCKED or any(each.kind == "budget" for job in blocked for each in job.waiting_for)


def _is_locked_out(job: RunInfo, *prefixes: str) -> bool:
    wanted = (name for each in job.waiting_for for name in each._holds)
    return any(name.startswith(("lock:", *prefixes)) for name in wanted)


def _let_merge(run: PlanTurn, live: dict[str, RunInfo]) -> None:
    """In each repository, it is the turn of the first job that can get to its merge."""
    taken = set()
    for name, job in live.items():
        spec = run.plan.jobs[name]
        # One that waits for a lock or a place may be waiting for the very jobs that are behind it.
        if spec.merges and not (_stands_still(job) or _is_locked_out(job, "plan:")):
            repo = run.state.places[run.plan.repo_of(spec)].into
            if repo not in taken and any(each.kind == "integration" for each in job.waiting_for):
                run.changes.actions.append(actions.answer(job.id, "integration"))
            taken.add(repo)


def _start_ready(run: PlanTurn, live: list[str], room: int) -> int:
    plan, state, done, started = run.plan, run.state, set(run.state.done), 0
    for name, job in plan.jobs.items():
        if started >= room:
            break
        is_ready = name in state.due or (name not in done and name not in state.open and done.issuperset(job.needs))
        if is_ready and not any(_clash(run, job, plan.jobs[other]) for other in live):
            if name in state.due:
                state.due.remove(name)
                state.open[name] = state.open.pop(name)  # It is dispatched anew.
                run.changes.actions.append(actions.retry(state.open[name]))
            else:
                state.open[name] = _start(run, name, job)
            live.append(name)
            started += 1
    return started


def _clash(run: PlanTurn, job: Job, other: Job) -> bool:
    if set(job.locks) & set(other.locks):
        return True
    ours, theirs = (run.state.places[run.plan.repo_of(each)].into for each in (job, other))
    return ours == theirs and globs.overlap(job.writes or [], other.writes or [])


def _start(run: PlanTurn, name: str, job: Job) -> str:
    plan, repo = run.plan, run.plan.repo_of(job)
    stored = run.turn.read([f"job/{need}" for need in job.needs]) | run.changes.records
    needs: dict[str, Any] = {need: json.loads(stored[f"job/{need}"]) for need in job.needs}
    sources = {other: run.target(other) for other in sorted(run.parsed.upstream[name] - {repo})}
    for result in needs.values():
        if result["repo"] in sources and result["workspace"]:  # It has commits that it did not merge.
            spec = plan.repos[result["repo"]]
            sources[result["repo"]] = Target(url=spec.checkpoints_url, ref=result["ref"])
    return run.start_job(
        name,
        job,
        repo,
        siblings={other: Sibling(url=plan.repos[other].url, source=source) for other, source in sources.items()},
        needs={need: {key: it[key] for key in ("repo", "commit", "merged")} for need, it in list(needs.items())[:200]},
        max_parallel=plan.max_parallel,
    )


def _failure(run: PlanTurn, failed: dict[str, RunInfo]) -> Fail:
    lines = [
        f'Job "{name}" ({job.id}) ' + (f"failed. {excerpt(job.error.message, 1500)}" if job.error else "was cancelled.")
        for name, job in failed.items()
    ]
    lines[10:] = [f"{len(lines) - 10} more jobs did not complete."] * (len(lines) > 10)
    if held_back := run.plan.jobs.keys() - {*run.state.done, *failed}:
        lines.append(f"Not started, for want of those: {listed(held_back)}.")
    lines.append(f"{'Nothing has landed. ' * run.parsed.integrates}To redo what failed: turnkeeper retry {run.id}")
    return Fail(RunError(type="JobsFailed", message="\n".join(lines)))
