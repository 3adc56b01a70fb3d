"""Which controls would work on a run as it stands."""

from __future__ import annotations

import sqlalchemy as sa

from turnkeeper import RunInfo, Status, kinds
from turnkeeper.plans.orders import JobOrder
from turnkeeper.plans.states import JobState
from turnkeeper.store.coding import jobs
from turnkeeper.store.run import inspection, runs
from turnkeeper.store.thread import reading
from turnkeeper.store.waits.requests import BLOCKING


def of(connection: sa.Connection, run: RunInfo) -> set[str]:
    if run._is_stopping:
        return set()
    kind, is_live = kinds.of(run), not run.status.ended
    needs_a_decision = any(each.kind in (*BLOCKING, "orphan") for each in run.waiting_for)
    offered = {
        "cancel": is_live,
        "pause": run.status in (Status.QUEUED, Status.RUNNING, Status.WAITING) and not kind.has_process,
        "resume": run.status == Status.PAUSED or (run.status == Status.BLOCKED and not needs_a_decision),
        "message": is_live and kind.runs_user_code,
        "retry": run.status in (Status.FAILED, Status.CANCELLED) and not kind.has_process and _is_last(connection, run),
    }
    if kind.has_workspace:
        offered |= _of_a_job(connection, run, offered["retry"])
    offered["keep_work"] = offered["retry"] and kind.supervises and run.status == Status.FAILED
    return {name for name, works in offered.items() if works}


def _is_last(connection: sa.Connection, run: RunInfo) -> bool:
    """A thread's earlier answers cannot be retried."""
    thread = reading.get(connection, run.tenant or "", run.thread) if run.thread and not run.parent_id else None
    return thread is None or thread.last_run_id == run.id


def _of_a_job(connection: sa.Connection, job: RunInfo, has_failed: bool) -> dict[str, bool]:
    order = JobOrder.model_validate(inspection.given(connection, job.id))
    state = JobState.model_validate(runs.checkpoint(connection, job.id))
    above = [each for each in inspection.ancestors(connection, job.parent_id) if kinds.of(each).supervises]
    plan = above.pop() if above else None
    is_stopped = plan and (plan.status == Status.CANCELLED or plan.cancel_requested)
    can_go_on = not (is_stopped or any(Status(each.status).ended for each in above))
    is_done = job.status == Status.COMPLETED and not job.output.get("nothing_done")
    has_work = order.driven or bool(state.saved and state.saved.commit != state.base)
    return {
        "retry": has_failed and can_go_on,
        "rework": order.job.has_an_agent and can_go_on,
        "message": order.job.has_an_agent and not job.status.ended,
        "merge": has_work and not (order.commit or state.landed),
        "skip": bool(
            plan
            and not (
                order.commit
                or is_done
                or jobs.awaits_its_plan(order, state)
                or job.name in jobs.skipped(connection, plan.id)
            )
        ),
    }
