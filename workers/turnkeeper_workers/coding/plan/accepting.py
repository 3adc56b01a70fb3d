"""Runs every check on the integrated trees, then asks the people. What was said of other trees does not count."""

from __future__ import annotations

from collections.abc import Iterator

from turnkeeper.encoding import digest, dumps
from turnkeeper.model import RunError, Status
from turnkeeper.plans import templates
from turnkeeper.plans.orders import Sibling
from turnkeeper.plans.schema import Check, Job, Stage
from turnkeeper_workers.coding.git import inputs
from turnkeeper_workers.coding.git.mirror import Mirror
from turnkeeper_workers.coding.plan.context import PlanTurn
from turnkeeper_workers.coding.plan.results import is_own
from turnkeeper_workers.engine.outcomes import Fail, Outcome, Wait
from turnkeeper_workers.engine.turn import actions
from turnkeeper_workers.steps import approvals


def accept(run: PlanTurn) -> Outcome:
    state = run.state
    trees = digest(dumps({name: place.tree for name, place in state.places.items()}))
    if state.checked != trees:
        run.changes.actions += map(actions.cancel, state.checking.values())
        state.checked, state.answers = trees, {}
        state.checking = {repo: _start(run, repo, checks) for repo in run.plan.repos if (checks := _checks(run, repo))}
        if state.checking:
            return run.await_jobs([], some_can_go_on=True)
    jobs = run.fleet.look(state.checking.values()).values()
    if live := [job for job in jobs if not job.status.ended]:
        return run.await_jobs(live, some_can_go_on=any(job.status != Status.BLOCKED for job in live))
    for job in jobs:
        if job.status != Status.COMPLETED:
            return rejection(run, f"{job.name} ({job.id}): {job.error.message if job.error else 'It was cancelled.'}")
    return _ask(run) or run.enter("verify")


def _all_checks(run: PlanTurn) -> Iterator[tuple[str | None, str, Check]]:
    """Each with its job, if it has one, and its repository."""
    for name, job in run.plan.jobs.items():
        # Or its work is in no final tree.
        if job.accept and is_own(result := run.result(name)) and (job.merges or not result["workspace"]):
            yield from ((name, run.plan.repo_of(job), check) for check in job.accept)
    yield from ((None, run.plan.repo_of(check), check) for check in run.plan.accept)


def _checks(run: PlanTurn, repo: str) -> list[Stage]:
    stages = []
    for owner, where, check in _all_checks(run):
        if where == repo and not check.approval:
            job = run.plan.jobs[owner] if owner else Job(stages=[check])
            own = {"name": f"{owner}: {check.name}" if owner else check.name, "env": job.env | check.env}
            stages.append(
                Stage.model_validate(
                    check.model_dump(exclude={"repo"}) | own | {"network": job.network and check.network}
                )
            )
    landing = run.state.places[repo].landing
    if (test := run.plan.repos[repo].test) and landing and landing.new != landing.old:
        online = all(job.stages[-1].network for job in run.plan.jobs.values())
        stages.insert(0, Stage(name=f"repository {repo}: its test", run=test, network=online))
    return stages


def _start(run: PlanTurn, repo: str, checks: list[Stage]) -> str:
    commits = _commits(run)
    others = {name: each for name, each in run.plan.repos.items() if name != repo}
    siblings = {
        name: Sibling(url=each.url, source=run.target(name), commit=commits[name], forge=each.forge)
        for name, each in others.items()
    }
    # The trees hold what sandboxed agents wrote, and the checks run it.
    jobs = run.plan.jobs.values()
    job = Job(stages=checks, sandbox=any(each.sandbox for each in jobs), network=all(each.network for each in jobs))
    items = {
        f"{name}: {it.name}": item for name, item in run.order.item_of.items() for it in run.plan.jobs[name].accept
    }
    return run.start_job(f"accept {repo}", job, repo, commit=commits[repo], siblings=siblings, items=items)


def _ask(run: PlanTurn) -> Outcome | None:
    state, commits = run.state, _commits(run)
    for owner, repo, check in _all_checks(run):
        if not check.approval or (owner and _was_approved_as_it_is(run, owner, commits[repo])):
            continue
        name = f"{owner}: {check.name}" if owner else check.name
        request_id = digest(f"{run.id} {state.checked} {name}")[:10]
        if (answer := state.answers.get(request_id)) is None:
            question = templates.fill(check.approval, run.order.input, run.order.item_of.get(owner or ""))
            asking = approvals.request(request_id, name, {"commits": commits}, check.timeout, prompt=question)
            run.changes.requests.append(asking)
        elif failure := approvals.Decision(answer).objection:
            return rejection(run, f'"{name}": {failure}')
        else:
            answer |= {"check": name, "commits": commits}
    run.changes.closes.append("jobs")
    return Wait() if run.changes.requests else None


def _was_approved_as_it_is(run: PlanTurn, job: str, commit: str) -> bool:
    result = run.result(job)
    return bool(result["commit"] == commit and not result["by_hand"])


def _commits(run: PlanTurn) -> dict[str, str]:
    return {name: place.landing.new for name, place in run.state.places.items() if place.landing}


def changed_outside(run: PlanTurn, repo: str, mirror: Mirror) -> list[str]:
    """The inputs that are in no tree, and so may have changed while the plan waited for a person."""
    files = [file for _, where, check in _all_checks(run) if where == repo for file in check.inputs]
    outside = [file for file in files if file.is_outside and file.sibling not in run.plan.repos]
    found = inputs.hashes(outside, (mirror, ""), {}, run.order.folder)
    return [file.path for file in outside if found.get(file.path) != run.first_hash(file, repo)]


def rejection(run: PlanTurn, cause: str) -> Fail:
    branches = ", ".join(f"{it.ref} of {it.url}" for it in map(run.target, run.plan.repos))
    way_on = f"The work is in {branches}. Mend the cause, there or elsewhere, then: turnkeeper retry {run.id}"
    way_on += "\nOr send a job back to its agent: turnkeeper rework JOB NOTE"
    return Fail(RunError(type="NotAccepted", message=f"The plan was not accepted. {run.landed} {cause}\n{way_on}"))
