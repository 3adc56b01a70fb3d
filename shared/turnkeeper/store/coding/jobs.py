"""What can be done to a job from outside: attach work to it, land it by hand, send it back, or skip it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

import sqlalchemy as sa

from turnkeeper import kinds
from turnkeeper.errors import InvalidInput, WrongStatus
from turnkeeper.model import FOR_A_PERSON, RunInfo, Status
from turnkeeper.plans import inheritance, rules
from turnkeeper.plans.fields import composed
from turnkeeper.plans.orders import JobOrder, PlanOptions, PlanOrder, plan_run
from turnkeeper.plans.reading import PlanFile
from turnkeeper.plans.states import JobState
from turnkeeper.store.coding import tickets
from turnkeeper.store.db import tables
from turnkeeper.store.db.columns import Id
from turnkeeper.store.run import controls, creation, records, runs, trees
from turnkeeper.store.run.transitions import LockedRun
from turnkeeper.store.waits import grants, inbox, requests

_IS_A_JOB = tables.of_kind(lambda kind: kind.has_workspace)


def attach(parent: LockedRun, file: PlanFile, order: PlanOrder, **options: Unpack[PlanOptions]) -> RunInfo:
    """Start a plan below a run. If that is a job, or works for one, the plan merges into its integration branch."""
    if options.get("tenant") not in (None, parent.tenant):
        raise InvalidInput("A child has its parent's tenant.")
    parent = _only_job(parent) if kinds.of(parent).has_jobs else parent
    driver = next((each for each in (parent, *parent.ancestors()) if kinds.of(each).has_workspace), None)
    if driver:
        order = inheritance.under(file, order, driver.id, _order(driver), _state(driver))
    else:
        file.refuse(inheritance.missing_repo(file.plan))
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
    _bring_back(job)
    return str(job.id)


def rework(run: LockedRun, note: str, by: str) -> str:
    """Returns the job's id. A plan with one job stands for that job."""
    job = _only_job(run) if kinds.of(run).has_jobs else run
    if not (kinds.of(job).has_workspace and _order(job).job.has_an_agent):
        raise InvalidInput(f"`rework` sends a job back to its agent, and run {job.id} is no job that has one.")
    if job.cancel_requested:
        raise WrongStatus(f"Job {job.id} is being stopped. Send it back once it has ended.")
    controls.reopen_the_plan_of(job)
    for question in job.requests("message"):
        requests.answer(job, question, "denied", by, reason="The work was sent back.")
    job.post("message", text=note, end=False, by=by, request=None, rework=True)
    job.post("rework")
    job.emit("job.sent_back", by=by)
    _bring_back(job)
    return str(job.id)


def skip(run: LockedRun, name: str | None, reason: str | None, by: str) -> str:
    """Have a plan go on without a job, which is this run or has this name in it. Returns the plan's id."""
    if kinds.of(run).has_workspace and run.parent_id and name is None:
        plan, name = run.relative(run.parent_id), run.name
    elif kinds.of(run).has_jobs:
        plan, name = run, composed(name or _only_job(run).name)
    else:
        raise InvalidInput(f"`skip` is for a job of a plan, and run {run.id} is none. To end it, use `cancel`.")
    order = plan_order(plan.connection, plan.id)
    if name not in order.unrolled.jobs:
        raise InvalidInput(f'Plan {plan.id} has no job "{name}". {rules.suggestion(name, order.unrolled.jobs)}')
    job = next(iter(_jobs_of(plan, tables.runs.c.name == name)), None)
    if job and job.status == Status.COMPLETED and not runs.get(job.connection, job.id).output.get("nothing_done"):
        raise WrongStatus(f'Job "{name}" has completed, so there is nothing to skip.')
    if job and awaits_its_plan(_order(job), _state(job)):
        raise WrongStatus(
            f'Job "{name}" has merged into the integration branch, so its work would land with the plan. '
            "Retry or rework it, or cancel the plan."
        )
    skipped = {"by": by, "reason": reason}
    if (ticket := order.ticket(name)) and not tickets.take(plan, ticket, name, plan.id):
        tickets.finish(plan, ticket, {"id": job and job.id, "skipped": skipped})
    if job:
        trees.cancel(job)
    plan.post("skip", name=name, **skipped)
    plan.emit("job.skipped", job=name, **skipped)
    controls.reopen(plan) if plan.status in (Status.FAILED, Status.BLOCKED) else plan.wake()
    return str(plan.id)


def awaits_its_plan(order: JobOrder, state: JobState) -> bool:
    return bool(state.last_merge and order.target and not order.target.is_branch)


def skipped(connection: sa.Connection, plan_id: str) -> dict[str, dict[str, Any]]:
    """By name, those that nobody has brought back since."""
    last = {mail.data["name"]: mail for mail in inbox.of_kinds(connection, plan_id, "skip", "reopen")}
    return {name: mail.data for name, mail in last.items() if mail.kind == "skip"}


def addressee(plan: LockedRun) -> LockedRun:
    """For a message to a plan: the one job that has asked something, or else its only one."""
    asking = [job for job in _jobs_of(plan, tables.LIVE) if job.requests("message")]
    return asking[0] if len(asking) == 1 else _only_job(plan)


def plan_order(connection: sa.Connection, plan_id: str) -> PlanOrder:
    return PlanOrder.model_validate_json(records.read(connection, plan_id, ["input"])["input"])


def repos_of(connection: sa.Connection, run_id: str) -> list[str]:
    """The repositories of a plan, or of the job that a run is or works for."""
    run = runs.get(connection, run_id)
    if not kinds.of(run).supervises:
        return repos_of(connection, run.parent_id) if run.parent_id else []
    if kinds.of(run).has_jobs:
        return [repo.url for repo in plan_order(connection, run_id).plan.repos.values()]
    order = JobOrder.model_validate_json(records.read(connection, run_id, ["input"])["input"])
    return [order.repo.url, *(each.url for each in order.siblings.values())]


def is_moving(connection: sa.Connection, root_id: str) -> bool:
    """Whether anything in a tree goes on without a person."""
    columns = tables.runs.c
    in_tree = columns.id.in_(sa.union_all(sa.select(sa.literal(root_id, Id)), sa.select(runs.below(root_id).c.id)))

    def has_a_live_run() -> bool:
        query = sa.select(columns.id, columns.parent_id, columns.kind, columns.status, columns.waiting_for)
        rows = connection.execute(query.where(in_tree, columns.ended_at.is_(None)).order_by(columns.depth)).all()
        asking: set[str] = set()
        for row in rows:  # A process that has asked a question waits for the person too.
            has_asked = kinds.of(row).has_workspace and any(each["kind"] == "message" for each in row.waiting_for)
            if has_asked or (row.parent_id in asking and kinds.of(row).runs_user_code):
                asking.add(row.id)
        return any(_is_moving(row, row.parent_id in asking) for row in rows)

    # Asked twice, since a hold may be granted in between.
    return has_a_live_run() or bool(grants.grantable(connection, in_tree)) or has_a_live_run()


def _is_moving(row: Any, is_asking: bool) -> bool:
    def ends_by_itself(request: dict[str, Any]) -> bool:
        is_for_a_lock = any(name.startswith(("lock:", "plan:")) for name in request.get("on", ()))
        for_others = (*FOR_A_PERSON, "child", "jobs", "integration", "driver", "until", *["process"] * is_asking)
        return not is_for_a_lock and request["kind"] not in for_others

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


def _bring_back(job: LockedRun) -> None:
    job.set(pause_requested=False, swept=False)
    if job.status != Status.RUNNING:
        job.set(error=None, output=None, retries=0, waiting_for=[])
        job.fence()
        job.enqueue()


def _jobs_of(plan: LockedRun, *conditions: Any) -> list[LockedRun]:
    found = runs.ids(plan.connection, [tables.runs.c.parent_id == plan.id, _IS_A_JOB, *conditions])
    return [plan.relative(job_id) for job_id in found]


def _only_job(plan: LockedRun) -> LockedRun:
    rows = runs.descendants(plan.connection, plan.id)
    found = [row for row in rows if row.parent_id == plan.id and kinds.of(row).has_workspace]
    # Those of the acceptance come last, and are none of the plan's own.
    found = found[: len(plan_order(plan.connection, plan.id).unrolled.jobs)]
    if len(found) != 1:
        listed = ", ".join(f"{row.id} ({row.name})" for row in found[:20]) or "none has started yet"
        raise InvalidInput(f"Run {plan.id} is a plan. Name one of its jobs: {listed}.")
    return plan.relative(found[0].id)


def _order(job: LockedRun) -> JobOrder:
    return JobOrder.model_validate_json(records.read(job.connection, job.id, ["input"])["input"])


def _state(job: LockedRun) -> JobState:
    return JobState.model_validate(runs.checkpoint(job.connection, job.id))
