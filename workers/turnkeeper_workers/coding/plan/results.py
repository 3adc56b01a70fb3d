"""What a plan notes of each job that it is done with, and what it ends with."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from turnkeeper.encoding import dumps
from turnkeeper_workers.coding.plan.context import PlanTurn
from turnkeeper_workers.engine.turn import actions

_NO_WORK = dict.fromkeys(("id", "base", "commit", "merged", "into", "by_hand", "ref", "workspace"))


def note(run: PlanTurn, name: str, result: Mapping[str, Any]) -> None:
    state = run.state
    state.open.pop(name, None)
    state.skips.pop(name, None)
    (state.elsewhere if result.get("taken_by") else state.done).append(name)
    run.changes.records[f"job/{name}"] = dumps(_NO_WORK | {"repo": run.plan.repo_of(run.plan.jobs[name]), **result})


def is_own(result: Mapping[str, Any]) -> bool:
    """Whether this run of the plan has done the job."""
    return not any(map(result.get, ("skipped", "earlier", "taken_by")))


def take_ticket(run: PlanTurn, name: str) -> bool:
    """If another run of the plan has it, that is noted as its result."""
    if not ((ticket := run.order.ticket(name)) and (taken := run.fleet.take_ticket(ticket, name, run.id))):
        return True
    note(run, name, {**taken.result, "earlier": taken.plan_id} if taken.result else {"taken_by": taken.plan_id})
    return False


def integrated_tickets(run: PlanTurn, repo: str) -> dict[str, dict[str, Any]]:
    """Those that are finished only once the plan has landed."""
    found = _all(run).items() if run.order.items else ()
    return {
        name: it for name, it in found if run.order.ticket(name) and is_own(it) and it["merged"] and it["repo"] == repo
    }


def finish_tickets(run: PlanTurn, repo: str) -> None:
    place = run.state.places[repo]
    for name, result in integrated_tickets(run, repo).items():
        landed = result | {"merged": place.landed, "into": str(place.into)}
        run.changes.actions.append(actions.finish_ticket(run.order.ticket(name) or "", landed))


def summary(run: PlanTurn) -> dict[str, Any]:
    jobs = _all(run)
    own = [job for job in jobs.values() if is_own(job) and not run.parsed.integrates]
    merged = {job["repo"]: job["merged"] for job in own if job["merged"]}
    places = run.state.places.items()
    repos = {name: {"into": str(place.into), "merged": place.landed or merged.get(name)} for name, place in places}
    return {"repos": repos, "jobs": jobs}


def _all(run: PlanTurn) -> dict[str, dict[str, Any]]:
    stored = run.turn.read_prefix("job/") | run.changes.records
    return {name: json.loads(stored[f"job/{name}"]) for name in (*run.state.done, *run.state.elsewhere)}
