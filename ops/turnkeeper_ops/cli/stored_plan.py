"""Tells a person that a plan goes on as it was stored, whatever its file says now."""

from __future__ import annotations

import shlex

from turnkeeper import Run, Status, kinds
from turnkeeper.errors import InvalidInput
from turnkeeper.plans import reading, schema
from turnkeeper.store.coding import jobs
from turnkeeper_ops.cli import output


def plan_of(run: Run) -> Run:
    """A job's plan. Any other run stands for itself."""
    return run._client.get(run.parent_id) if kinds.of(run).has_workspace and run.parent_id else run


def warn_of_an_edit(plan: Run, path: str | None = None) -> str | None:
    """Returns the file that the plan was started from."""
    with plan._client._database.connect() as connection:
        order = jobs.plan_order(connection, plan.id)
    if (path := path or order.file) and not order.driver:
        try:
            is_the_same = schema.stored(reading.read(path).plan) == schema.stored(order.plan)
        except InvalidInput:
            is_the_same = False
        if not is_the_same:
            output.say(
                f"warning: {path} has changed, or is not here. Run {plan.id} goes on with the stored plan, "
                "as it was at its start. To use the file, start a new run."
            )
    return order.file


def write_going_on(run: Run, as_json: bool) -> None:
    output.write_status(run, as_json)
    if kinds.of(plan := plan_of(run)).has_jobs:
        file = warn_of_an_edit(plan)
        if file and run.status == Status.QUEUED and run.reason:
            output.say(f"Or go on with it here: turnkeeper run {shlex.quote(file)} --resume {plan.id}")
