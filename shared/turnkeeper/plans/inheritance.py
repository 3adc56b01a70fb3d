"""What a plan that is attached to a driver takes from it. The driver may be a sandboxed agent, so it gains nothing."""

from __future__ import annotations

from collections.abc import Iterator

from turnkeeper.plans import rules
from turnkeeper.plans.orders import Driver, JobOrder, PlanOrder
from turnkeeper.plans.reading import PlanFile
from turnkeeper.plans.rules import Fault
from turnkeeper.plans.schema import Plan
from turnkeeper.plans.states import JobState


def under(file: PlanFile, order: PlanOrder, driver_id: str, driver: JobOrder, state: JobState) -> PlanOrder:
    online = all(each.network for each in driver.job.steps if each.name == state.stage)
    own = file.plan
    file.refuse([*_other_repos(own, driver_id, driver), *_pushes(own)])
    plan = own.model_copy(
        update={
            "repos": {next(iter(own.repos), driver.repo_name): driver.repo},
            "agents": driver.agents | own.agents,
            "sandbox": own.sandbox or driver.job.sandbox,
            "network": own.network and driver.job.network and online,
            "committer": driver.committer or own.committer,
            "env": driver.job.env | own.env,
        }
    )
    file.refuse(rules.faults(plan))
    attached_to = Driver(id=driver_id, target=driver.target, attempt=state.attempt, withheld=driver.withheld)
    return PlanOrder(plan=plan, folder=driver.folder, input=order.input, items=order.items, driver=attached_to)


def missing_repo(plan: Plan) -> Iterator[Fault]:
    return iter(()) if plan.repos else rules.faults(plan)


def _pushes(plan: Plan) -> Iterator[Fault]:
    cause = "a driver's children merge into its work, and push nothing. Give the driver's job that stage."
    return (Fault(("jobs", name), cause) for name, job in plan.jobs.items() if job.pushes)


def _other_repos(plan: Plan, driver_id: str, driver: JobOrder) -> Iterator[Fault]:
    for number, (name, repo) in enumerate(plan.repos.items()):
        is_the_workspace = f"/{driver_id}/" in repo.url
        if number or not (repo.url == driver.repo.url or is_the_workspace):
            yield Fault(
                ("repos", name), f"a driver's children work in its repository, {driver.repo.url}. Omit `repos`."
            )
