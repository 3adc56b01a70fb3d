"""Starts the jobs that are ready, and says which may merge."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from turnkeeper.model import RunError, RunInfo, Status
from turnkeeper.plans import globs
from turnkeeper.plans.orders import Sibling, Target
from turnkeeper.plans.schema import Job
from turnkeeper.redaction import excerpt
from turnkeeper_workers.coding.git.listing import listed
from turnkeeper_workers.coding.plan import results
from turnkeeper_workers.coding.plan.context import PlanTurn
from turnkeeper_workers.engine.outcomes import Complete, Fail, NextTurn, Outcome
from turnkeeper_workers.engine.turn import actions

_MOST_BLOCKED = 50


def schedule(run: PlanTurn) -> Outcome:
    state, found = run.state, run.fleet.look(run.state.open.values())
    jobs = {name: found[run_id] for name, run_id in state.open.items()}
    for name, job in sorted(jobs.items(), key=lambda pair: pair[1].updated_at):
        if job.status == Status.COMPLETED:
            results.note(run, name, {"id": job.id, **job.output})
    live = {name: job for name, job in jobs.items() if not job.status.ended}
    _skip(run, live)
    moving = [job for job in live.values() if not _stands_still(job)]
    merging = _let_merge(run, live) if run.plan.merge_order == "dispatch" else set()
    room = run.plan.max_parallel - sum(job.id in merging or not _only_waits(job) for job in moving)
    state.due = [name for name in state.due if name in state.open and name not in live]
    done = len(state.done)
    started = 0 if _is_held_up(live.values()) else _start_ready(run, list(live), room)
    if len(state.done) > done:  # Jobs that need the tickets of an earlier run may be ready now.
        return NextTurn()
    if live or started:
        # A job that waits for a lock goes on by itself only if some other job of the plan does, or holds none.
        some_can_go_on = started or any(not _is_locked_out(job) for job in moving)
        return run.await_jobs(live.values(), some_can_go_on=bool(some_can_go_on))
    if len(state.done) + len(state.elsewhere) < len(run.plan.jobs):
        return _failure(run, {name: jobs[name] for name in state.open})
    return run.enter("combine") if run.parsed.integrates else Complete(results.summary(run))


def _skip(run: PlanTurn, live: dict[str, RunInfo]) -> None:
    """One that has started counts as skipped once it has ended, since it may complete first."""
    state = run.state
    for name, skipped in list(state.skips.items()):
        if name in live:
            run.changes.actions.append(actions.cancel(live[name].id))
        elif name in state.done:
            del state.skips[name]
        else:
            state.elsewhere = [each for each in state.elsewhere if each != name]
            results.note(run, name, {"id": state.open.get(name), "skipped": skipped})


def _only_waits(job: RunInfo) -> bool:
    """For its turn to merge, or in an `until`. It has given up its slot."""
    wants_to_merge = any(name.startswith("merge:") for each in job.waiting_for for name in each._holds)
    return wants_to_merge or _waits_for(job, "integration") or _waits_for(job, "until")


def _waits_for(job: RunInfo, kind: str) -> bool:
    return any(each.kind == kind for each in job.waiting_for)


def _stands_still(job: RunInfo) -> bool:
    return job.status in (Status.BLOCKED, Status.PAUSED) or any(each.needs_a_person for each in job.waiting_for)


def _is_held_up(live: Iterable[RunInfo]) -> bool:
    """By a cause that further jobs would only meet too, each with a workspace and a base that goes stale."""
    blocked = [job for job in live if job.status == Status.BLOCKED]
    return len(blocked) >= _MOST_BLOCKED or any(each.kind == "budget" for job in blocked for each in job.waiting_for)


def _is_locked_out(job: RunInfo, *prefixes: str) -> bool:
    wanted = (name for each in job.waiting_for for name in each._holds)
    return any(name.startswith(("lock:", *prefixes)) for name in wanted)


def _let_merge(run: PlanTurn, live: dict[str, RunInfo]) -> set[str]:
    """In each repository, it is the turn of the first job that can get to its merge. Returns those that it lets."""
    taken, let = set(), set()
    for name, job in live.items():
        spec = run.plan.jobs[name]
        # One that waits for a lock or a place may be waiting for the very jobs that are behind it.
        if spec.merges and not (_stands_still(job) or _is_locked_out(job, "plan:") or _waits_for(job, "until")):
            repo = run.state.places[run.plan.repo_of(spec)].into
            if repo not in taken and _waits_for(job, "integration"):
                run.changes.actions.append(actions.answer(job.id, "integration"))
                let.add(job.id)
            taken.add(repo)
    return let


def _start_ready(run: PlanTurn, live: list[str], room: int) -> int:
    plan, state, done, started = run.plan, run.state, set(run.state.done), 0
    passed = {*done, *state.open, *state.elsewhere}
    for name, job in plan.jobs.items():
        if started >= room:
            break
        is_ready = name in state.due or (name not in passed and done.issuperset(job.needs))
        if (
            is_ready
            and not any(_clash(run, job, plan.jobs[other]) for other in live)
            and results.take_ticket(run, name)
        ):
            if name in state.due:
                state.due.remove(name)
                state.open[name] = state.open.pop(name)  # It is dispatched anew.
                run.changes.actions.append(actions.retry(state.open[name], state.keep_work))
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
        siblings={
            other: Sibling(url=plan.repos[other].url, source=source, forge=plan.repos[other].forge)
            for other, source in sources.items()
        },
        needs={need: {key: it[key] for key in ("repo", "commit", "merged")} for need, it in list(needs.items())[:200]},
        max_parallel=plan.max_parallel,
        merge_order=plan.merge_order,
        item=run.order.item_of.get(name),
        ticket=run.order.ticket(name),
    )


def _failure(run: PlanTurn, failed: dict[str, RunInfo]) -> Fail:
    lines = [
        f'Job "{name}" ({job.id}) ' + (f"failed. {excerpt(job.error.message, 1500)}" if job.error else "was cancelled.")
        for name, job in failed.items()
    ]
    lines[10:] = [f"{len(lines) - 10} more jobs did not complete."] * (len(lines) > 10)
    if elsewhere := run.state.elsewhere:
        lines.append(f"Another run has {listed(elsewhere)}.")
    if held_back := run.plan.jobs.keys() - {*run.state.done, *elsewhere, *failed}:
        lines.append(f"Not started, for want of those: {listed(held_back)}.")
    lines.append(f"{'Nothing has landed. ' * run.parsed.integrates}To redo what failed: turnkeeper retry {run.id}")
    return Fail(RunError(type="JobsFailed", message="\n".join(lines)), results.summary(run))
