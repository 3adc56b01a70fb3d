"""Before any attempt is spent: finds each repository's branch, and hashes the checks' inputs."""

from __future__ import annotations

from functools import partial

from turnkeeper import queues
from turnkeeper.model import RunError
from turnkeeper.plans import rules
from turnkeeper.plans.orders import Driver, Target, integration_of
from turnkeeper.plans.schema import Repo
from turnkeeper.plans.states import Place
from turnkeeper_workers.coding.git import checkouts, inputs, integration
from turnkeeper_workers.coding.git.listing import listed
from turnkeeper_workers.coding.git.mirror import Mirror, NoSuchRef
from turnkeeper_workers.coding.git.workspace import Workspace
from turnkeeper_workers.coding.plan.context import PlanTurn
from turnkeeper_workers.engine.outcomes import Fail, Outcome


def prepare(run: PlanTurn) -> Outcome:
    for name in rules.registered_agents(run.plan):
        if name not in run.host.agents and not run.fleet.hosts_with([queues.of_agent(name)]):
            advice = rules.suggestion(name, [*run.plan.agents, *run.host.agents])
            return _refusal(
                f'The agent "{name}" is not under `agents`, and no worker with a repository has it. {advice}'
            )
    try:
        return run.visit_each_repo(partial(_look_at, run)) or run.enter("jobs")
    except NoSuchRef as error:
        return _refusal(f"{error}.")


def _look_at(run: PlanTurn, name: str, mirror: Mirror) -> Outcome | None:
    plan, repo, driver = run.plan, run.plan.repos[name], run.order.driver
    ref, merges = repo.into and f"refs/heads/{repo.into}", plan.merges_into(name)
    if not driver and (flaw := checkouts.unfit(repo.url, ref, mirror.env, merges=merges)):
        return _refusal(f"{flaw}.")
    into = _open_the_drivers_branch(run, driver, repo, mirror) if driver else mirror.branch(repo.into)
    base = mirror.fetch(into)
    if merges and (warning := checkouts.dirty(into.url, into.ref, mirror.env)):
        run.emit("plan.warned", warning=warning)

    stages = [(plan.repo_of(job), stage) for job in plan.jobs.values() for stage in job.steps]
    stages += [(plan.repo_of(check), check) for check in plan.accept]
    unpinned = {
        file.path: file
        for where, stage in stages
        for file in stage.inputs
        if not file.sha256 and (file.sibling if file.sibling in plan.repos else where) == name
    }
    hashes = inputs.hashes(unpinned.values(), (mirror, base), {name: (mirror, base)}, run.order.folder)
    if missing := unpinned.keys() - hashes.keys():
        return _refusal(
            f'The inputs {listed(missing)} do not exist at the start, in "{name}". Commit them, or give each a sha256.'
        )
    run.state.places[name] = Place(into=into, base=base, hashes=hashes)
    if run.parsed.integrates:
        integration.offer(mirror, run.target(name), base, f"Merge {into}\n")
    return None


def _open_the_drivers_branch(run: PlanTurn, driver: Driver, repo: Repo, mirror: Mirror) -> Target:
    """It takes in what the driver has committed so far. If that conflicts, it is the driver's to merge at its end."""
    branch = integration_of(driver.id, repo, driver.attempt)
    if workspace := Workspace.found(run.host, driver.id):
        workspace.keep(head := workspace.head())
    else:
        head = mirror.fetch(driver.target or mirror.branch(repo.into))
    integration.offer(mirror, branch, head, "Merge the driver's work\n")
    return branch


def _refusal(cause: str) -> Fail:
    return Fail(RunError(type="PlanRefused", message=f"{cause} No job was started."))
