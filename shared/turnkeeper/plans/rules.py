"""What must hold between the parts of a plan."""

from __future__ import annotations

import difflib
import graphlib
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from turnkeeper.plans.fields import composed
from turnkeeper.plans.schema import Job, Plan, Stage

Place = tuple[str | int, ...]

_LONGEST_STAGE_NAME = 100
_NEEDS_A_SANDBOX = "only a sandbox can turn the network off. Add `sandbox: true` to the plan."


class Fault(NamedTuple):
    place: Place
    cause: str


def suggestion(word: str, known: Iterable[str]) -> str:
    names = list(known)
    if close := closest(word, names):
        return f'Did you mean "{close}"?'
    return f"There are: {', '.join(names[:30]) or 'none'}."


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    names = {name.casefold(): name for name in known}
    return next((names[each] for each in difflib.get_close_matches(word.casefold(), names, 1, cutoff)), None)


def faults(plan: Plan) -> Iterator[Fault]:
    if not plan.repos:
        yield Fault(("repos",), "the plan has no repository. Add one: repos: {app: {url: .}}")
    for name, job in plan.jobs.items():
        yield from _of_job(plan, name, job)
    for number, check in enumerate(plan.accept):
        if not check.approval or check.repo:
            yield from _of_repo(plan, ("accept", number), f'check "{check.name}"', check.repo)
        if not (check.network or plan.sandbox):
            yield Fault(("accept", number, "network"), _NEEDS_A_SANDBOX)
    yield from _of_branches(plan)
    yield from _twins([(("accept", number), check) for number, check in enumerate(plan.accept)])
    try:
        plan.in_order()
    except graphlib.CycleError as error:
        ring = error.args[1][::-1]
        yield Fault(("jobs", ring[0], "needs"), f"these jobs form a cycle: {' needs '.join(ring)}. Remove one need.")


def registered_agents(plan: Plan) -> dict[str, Place]:
    """The names that are not under `agents`, each with its first use."""
    found: dict[str, Place] = {}
    for name, job in plan.jobs.items():
        for number, stage in enumerate(job.stages):
            repair = job.repair_of(stage)
            for agent in (*(stage.agent or stage.review or ()), *((repair and repair.agent) or ())):
                if agent not in plan.agents:
                    found.setdefault(agent, ("jobs", name, "stages", number))
    return found


def unknown_agents(plan: Plan, registered: Collection[str]) -> Iterator[Fault]:
    for name, place in registered_agents(plan).items():
        if name not in registered:
            advice = suggestion(name, [*plan.agents, *registered])
            yield Fault(place, f'the agent "{name}" is not under `agents`, nor in a file given by --with. {advice}')


def _of_job(plan: Plan, name: str, job: Job) -> Iterator[Fault]:
    here: Place = ("jobs", name)
    yield from _of_repo(plan, here, f'job "{name}"', job.repo)
    for need in job.needs:
        if need not in plan.jobs:
            cause = f'job "{name}" needs "{need}", which is not a job. {suggestion(need, plan.jobs)}'
            yield Fault((*here, "needs"), cause)
    if not (plan.sandbox or job.sandbox or (plan.network and job.network and all(each.network for each in job.steps))):
        yield Fault(here, _NEEDS_A_SANDBOX)
    stages: list[tuple[Place, Stage]] = [((*here, "stages", number), each) for number, each in enumerate(job.stages)]
    stages += [((*here, "accept", number), each) for number, each in enumerate(job.accept)]
    yield from _twins(stages)
    for place, stage in stages:
        if stage.merge and stage is not job.stages[-1]:
            yield Fault(place, "a merge is a job's last stage. Put what follows it in a job that needs this one.")
        if getattr(stage, "repo", None) not in (None, job.repo or next(iter(plan.repos), None)):
            yield Fault(place, "a job's check runs in the job's repository. Move this one to the plan's `accept`.")
        if (repair := job.repair_of(stage)) and not repair.agent and (stage.repair or job.repair):
            yield Fault(
                place, f'no agent comes before "{stage.name}", so its repair needs one: repair: {{agent: NAME}}'
            )


def _of_branches(plan: Plan) -> Iterator[Fault]:
    taken, integrates = set(), plan.integrates
    for name, job in plan.jobs.items():
        here: Place = ("jobs", name)
        if job.pushes and integrates:
            cause = "a job that pushes would publish work before the plan has accepted it."
            yield Fault(here, f"{cause} Make the checks under `accept` stages of their jobs.")
        if job.branch and not job.pushes:
            yield Fault((*here, "branch"), "`branch` is for a `push` or a `pull_request` stage. Add one.")
        elif job.branch and "{item" in job.branch:
            yield Fault((*here, "branch"), "an item is no part of a branch's name. Use {job}, which has its key.")
        elif job.branch and "{job}" not in job.branch and (job.each or (job.repo, job.branch) in taken):
            yield Fault((*here, "branch"), f"several jobs would push to {job.branch}. Put {{job}} in its name.")
        taken.add((job.repo, job.branch))


def _of_repo(plan: Plan, place: Place, what: str, repo: str | None) -> Iterator[Fault]:
    if repo is None and len(plan.repos) > 1:
        yield Fault(place, f"{what} needs a `repo`: one of {', '.join(plan.repos)}.")
    elif repo is not None and repo not in plan.repos:
        yield Fault((*place, "repo"), f'{what} is in "{repo}", which is not a repo. {suggestion(repo, plan.repos)}')


def _twins(stages: list[tuple[Place, Stage]]) -> Iterator[Fault]:
    seen = set()
    for place, stage in stages:
        if composed(stage.name) in seen:
            yield Fault(place, f'two stages are named "{stage.name}". Give each a `name` of its own.')
        if len(stage.name) > _LONGEST_STAGE_NAME or ": " in stage.name:
            yield Fault(place, f"a stage's name has up to {_LONGEST_STAGE_NAME} characters, and no colon and space.")
        seen.add(composed(stage.name))
