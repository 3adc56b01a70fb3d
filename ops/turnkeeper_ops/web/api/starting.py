"""The routes that make runs. A repeat under one key gets the same answer as the first."""

from pathlib import Path
from typing import Any, cast

from turnkeeper import RunInfo
from turnkeeper.encoding import checked, dumps
from turnkeeper.plans import reading
from turnkeeper.plans.orders import PlanOptions
from turnkeeper_ops.web.api import guard, shapes, start_permissions
from turnkeeper_ops.web.api.shapes import Key, RunId
from turnkeeper_ops.web.caller import Caller, FleetAdmin, Starter

router = guard.router("Starting")


@router.post("/runs", status_code=201)
def start_run(caller: Starter, body: shapes.Start, key: Key = None) -> RunInfo:
    """Start an agent, a workflow or a plan by its name. It stays `queued`, and says so, while no worker has that."""
    start_permissions.vet(caller, body.given())
    return caller.client.start(body.name, body.prompt, **_options(caller, body, key, "name", "prompt"))


@router.post("/plans", status_code=201)
def start_plan(caller: FleetAdmin, body: shapes.StartPlan, key: Key = None) -> RunInfo:
    """Start a plan from its text. That is running code on the workers, so the token must not be bound to a tenant."""
    text = body.plan if isinstance(body.plan, str) else dumps(checked(body.plan, "The plan"))
    file = reading.parse(text, Path.cwd(), attached=body.parent_id is not None, enclosed=reading.Enclosed())
    options = cast(PlanOptions, _options(caller, body, key, "plan", "input", "parent_id"))
    return caller.client._start_plan(file, body.input, body.parent_id, options)


@router.post("/drivers", status_code=201)
def start_driver(caller: FleetAdmin, body: shapes.StartDriver, key: Key = None) -> RunInfo:
    """Start a job to attach plans to. The token must not be bound to a tenant."""
    return caller.client.start_driver(body.repo, **_options(caller, body, key, "repo"))


@router.post("/runs/{id}/follow-up", status_code=201)
def follow_up_run(caller: Starter, id: RunId, body: shapes.FollowUp, key: Key = None) -> RunInfo:
    """Continue an ended run's conversation, as a new run."""
    start_permissions.vet(caller, body.given())
    return caller.client.follow_up(caller.visible(id), body.prompt, model=body.model, key=key)


@router.post("/runs/{id}/fork", status_code=201)
def fork_run(caller: Starter, id: RunId, body: shapes.Fork, key: Key = None) -> RunInfo:
    """Make a new run with this one's first turns."""
    start_permissions.vet(caller, body.given())
    return caller.client.fork(caller.visible(id), body.turn, body.prompt, model=body.model, key=key)


def _options(caller: Caller, body: shapes.Options, key: str | None, *but: str) -> dict[str, Any]:
    return body.given(*but) | {"key": key, "tenant": caller.tenant(body.tenant)}
