"""What this machine can tell of a plan before it starts."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from turnkeeper.errors import InvalidInput
from turnkeeper.plans import addresses, rules
from turnkeeper.plans.reading import PlanFile
from turnkeeper.plans.rules import Fault
from turnkeeper.plans.schema import Plan, Repo
from turnkeeper_ops.cli import output
from turnkeeper_workers.coding.git import checkouts
from turnkeeper_workers.coding.git.program import Git, GitError


def refuse_unfit_repos(file: PlanFile, *, must_be_here: bool) -> None:
    """For `start`, a path may exist on the workers' machines alone."""
    found = ((name, _flaw(repo, must_be_here, file.plan.merges_into(name))) for name, repo in file.plan.repos.items())
    file.refuse(Fault(("repos", name), f"{flaw}.") for name, flaw in found if flaw)


def warn(file: PlanFile, input: str | None) -> list[str]:
    """Say what is probably a mistake."""
    dirty = []
    for name, repo in file.plan.repos.items():
        with suppress(GitError):  # For `start`, a path may exist on the workers' machines alone.
            ref = repo.into and f"refs/heads/{repo.into}"
            if file.plan.merges_into(name) and (cause := checkouts.dirty(repo.url, ref, os.environ)):
                dirty.append(Fault(("repos", name), cause))
    for warning in (warnings := file.warnings(input, *dirty)):
        output.say(f"warning: {warning}")
    return warnings


def refuse_an_unknown_commit(plan: Plan, revision: str) -> None:
    for folder in filter(None, (addresses.folder_of(repo.url) for repo in plan.repos.values())):
        if not Git(folder).says("rev-parse", "--verify", f"{revision}^{{commit}}"):
            raise InvalidInput(f"{folder} has no commit or tag {revision!r}.")


def notes(plan: Plan) -> Iterator[str]:
    for name in rules.registered_agents(plan):
        advice = rules.suggestion(name, plan.agents) if plan.agents else ""
        yield f'"{name}" is not under `agents`, so it has to be a registered agent. {advice}'.strip()
    for name, job in plan.jobs.items():
        for need in job.needs:
            if not plan.jobs[need].merges and any(stage.agent for stage in plan.jobs[need].stages):
                yield f'"{name}" needs "{need}", which merges nothing, so it does not start from that job\'s commits.'
    for repo in plan.repos.values():
        files = [Path(repo.url, each) for each in repo.copy_in] if addresses.is_path(repo.url) else []
        for path in filter(None, [*files, addresses.folder_of(repo.checkpoints or "")]):
            if not path.exists():
                yield f"{path} does not exist on this machine."
    unmeasured = [name for name, agent in plan.agents.items() if not agent.preset]
    if unmeasured and (plan.budget.tokens is not None or plan.budget.usd is not None):
        yield f"{', '.join(unmeasured)} reports no usage, so only the budgets for attempts and time hold it."
    if (plan.sandbox or any(job.sandbox for job in plan.jobs.values())) and not shutil.which("bwrap"):
        yield "Its sandbox needs bubblewrap, which this machine lacks."


def _flaw(repo: Repo, must_be_here: bool, merges: bool) -> str | None:
    folder, ref = addresses.folder_of(repo.url), repo.into and f"refs/heads/{repo.into}"
    if folder is None or not (must_be_here or folder.exists()):
        return None
    try:
        if flaw := checkouts.unfit(repo.url, ref, os.environ, merges=merges):
            return flaw
        if not Git(folder).says("rev-parse", "--verify", ref or "HEAD"):
            return f'{folder} has no branch "{repo.into}"' if ref else f"{folder} has no commit yet. Make one"
        if not (ref or Git(folder).says("symbolic-ref", "HEAD")):
            return f"{folder} is on no branch. Name one with `into`"
    except GitError as error:
        return str(error)
    return None
