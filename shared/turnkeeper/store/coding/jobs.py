"""What can be done to a job from outside: attaching work to it, and landing it by hand."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

import sqlalchemy as sa

from turnkeeper import kinds
from turnkeeper.errors import InvalidInput, WrongStatus
from turnkeeper.model import FOR_A_PERSON, RunInfo, Status
from turnkeeper.plans import inheritance
from turnkeeper.plans.orders import JobOrder, PlanOptions, PlanOrder, plan_run
from turnkeeper.plans.reading import PlanFile
from turnkeeper.plans.states import JobState
from turnkeeper.store.db import tables
from turnkeeper.store.db.columns import Id
from turnkeeper.store.run import creation, records, runs, trees
from turnkeeper.store.run.transitions import LockedRun
from turnkeeper.store.waits import grants


def attach(parent: LockedRun, file: PlanFile, text: str, **options: Unpack[PlanOptions]) -> RunInfo:
    """Start a plan below a run. If that is a job, or works for one, the plan merges into its integration branch."""
    if options.get("tenant") not in (None, parent.tenant):
        raise InvalidInput("A child has its parent's tenant.")
    parent = _only_job(parent) if kinds.of(parent).has_jobs else parent
    driver = next((each for each in (parent, *parent.ancestors()) if kinds.of(each).has_workspace), None)
    if driver:
        order = inheritance.under(file, text, driver.id, _order(driver), _state(driver))
    else:
        file.refuse(inheritance.missing_repo(file.plan))
        order = PlanOrder(plan=file.plan, folder=str(file.folder), input=text)
    new = plan_run(order, **options)
    # Keys are a tenant's, and a driver's keys must neither find other runs nor use theirs up.
    new = replace(new, tenant=parent.tenant, key=new.key and f"{(driver or parent).id}/{new.key}")
    if new.key and runs.exists(parent.connection, None, tenant=parent.tenant, key=new.key):
        return creation.create(parent.connection, new)
    for each in filter(None, (parent, driver)):
        if each.status.ended or each.cancel_requested:
            raise WrongStatus(f"Run {each.id} has ended or is being stopped, so nothing can be attached to it.")
    if refusal := trees.no_room(parent.depth + 2, parent.children):
        raise InvalidInput(refusal)
    if driver:
        if _state(driver).landing:
            raise WrongStatus(f"Job {driver.id} is merging, so nothing more can be attached to it.")
        new = replace(new, queue=driver.queue)
        driver.post("attached")
    return trees.start_child(parent, new, detached=True)


def merge_by_hand(run: LockedRun, by: str) -> str:
    """Returns the job's id. A plan with one job stands for that job."""
    job = _only_job(run) if kinds.of(run).has_jobs else run
    if not kinds.of(job).has_workspace:
        raise InvalidInput(f"`merge` lands a job, and run {job.id} is of the kind {job.kind}.")
    if _order(job).commit:
        raise InvalidInput(f"Job {job.id} only checks its plan's acceptance, so it has nothing to merge.")
    if _state(job).landed:
        raise WrongStatus(f"Job {job.id} has been merged already.")
    if job.cancel_requested:
        raise WrongStatus(f"Job {job.id} is being stopped. Merge it once it has ended.")
    job.post("merge", by=by, target=_new_target(job))
    job.emit("merge.requested", by=by)
    job.set(pause_requested=False, swept=False)
    if job.status != Status.RUNNING:
        job.set(error=None, output=None, retries=0, waiting_for=[])
        job.fence()
        job.enqueue()
    return str(job.id)


def repos_of(connection: sa.Connection, run_id: str) -> list[str]:
    """The repositories of a plan, or of the job that a run is or works for."""
    run = runs.get(connection, run_id)
    if not kinds.of(run).supervises:
        return repos_of(connection, run.parent_id) if run.parent_id else []
    given = records.read(connection, run_id, ["input"])["input"]
    if kinds.of(run).has_jobs:
        return [repo.url for repo in PlanOrder.model_validate_json(given).plan.repos.values()]
    order = JobOrder.model_validate_json(given)
    return [order.repo.url, *(each.url for each in order.siblings.values())]


def is_moving(connection: sa.Connection, root_id: str) -> bool:
    """Whether anything in a tree goes on without a person."""
    columns = tables.runs.c
    in_tree = columns.id.in_(sa.union_all(sa.select(sa.literal(root_id, Id)), sa.select(runs.below(root_id).c.id)))

    def has_a_live_run() -> bool:
        query = sa.select(columns.status, columns.waiting_for).where(in_tree, columns.ended_at.is_(None))
        return any(_is_moving(row) for row in connection.execute(query))

    # Asked twice, since a hold may be granted in between.
    return has_a_live_run() or bool(grants.grantable(connection, in_tree)) or has_a_live_run()


def _is_moving(row: Any) -> bool:
    def ends_by_itself(request: dict[str, Any]) -> bool:
        is_for_a_lock = any(name.startswith(("lock:", "plan:")) for name in request.get("on", ()))
        return not is_for_a_lock and request["kind"] not in (*FOR_A_PERSON, "child", "jobs", "integration", "driver")

    is_waiting_for_events = row.status == Status.WAITING and any(map(ends_by_itself, row.waiting_for))
    return is_waiting_for_events or row.status in (Status.QUEUED, Status.RUNNING)


def _new_target(job: LockedRun) -> Any:
    """The integration branch of a run that has completed leads nowhere any more, so work goes where that one went."""
    target, below = None, job
    for above in (each for each in job.ancestors() if kinds.of(each).supervises):
        if not above.status.ended:
            break
        if above.status == Status.COMPLETED:
            target = _order(below).final if kinds.of(above).has_jobs else _state(above).target
        below = above
    return target and target.model_dump()


def _only_job(plan: LockedRun) -> LockedRun:
    rows = runs.descendants(plan.connection, plan.id)
    found = [row for row in rows if row.parent_id == plan.id and kinds.of(row).has_workspace]
    if len(found) != 1:
        listed = ", ".join(f"{row.id} ({row.name})" for row in found[:20]) or "none has started yet"
        raise InvalidInput(f"Run {plan.id} is a plan. Name one of its jobs: {listed}.")
    return plan.relative(found[0].id)


def _order(job: LockedRun) -> JobOrder:
    return JobOrder.model_validate_json(records.read(job.connection, job.id, ["input"])["input"])


def _state(job: LockedRun) -> JobState:
    return JobState.model_validate(runs.checkpoint(job.connection, job.id))
