"""The commands with which a person lets a run go on, the likeliest first. Words in capitals are theirs to fill in."""

from __future__ import annotations

from typing import Any

from turnkeeper.model import Request, RunInfo, Status

_ANSWERS = {
    "approval": ["approve {}", "deny {}"],
    "external": ["supply {} JSON", "deny {}"],
    "unsafe_call": ["supply {} JSON", "approve {}", "deny {}"],
    "message": ["send {} TEXT"],
}


def for_a_request(request: Request) -> list[str]:
    if request.kind == "budget":
        return [f"turnkeeper resume {getattr(request, 'owner', request.run_id)} --budget MEASURE=AMOUNT"]
    return [f"turnkeeper {each.format(request.run_id)} --request {request.id}" for each in _ANSWERS[request.kind]]


def for_a_job(job: RunInfo, plan: Status | None, *, has_an_agent: bool, has_a_workspace: bool) -> list[str]:
    """`plan` is the status of its plan. `has_an_agent` also says that it is no check of that plan's acceptance."""
    output: dict[str, Any] = job.output or {}
    shell = [f"turnkeeper shell {job.id}"] * has_a_workspace
    rework = [f"turnkeeper rework {job.id} NOTE"] * (has_an_agent and plan != Status.CANCELLED)
    skip = [f"turnkeeper skip {job.id}"] * (has_an_agent and plan is not None)
    if asked := next((each for each in job.waiting_for if each.needs_a_person), None):
        return for_a_request(asked) + (rework + shell) * (asked.kind == "approval" and asked.run_id == job.id)
    match job.status:
        case Status.BLOCKED:
            return [f"turnkeeper resume {job.id}", *shell, *skip]
        case Status.PAUSED:
            return [f"turnkeeper resume {job.parent_id if plan == Status.PAUSED else job.id}"]
        case Status.FAILED | Status.CANCELLED:
            own = job.parent_id if plan == Status.CANCELLED else job.id
            keep = [f"turnkeeper retry {own} --keep-work"] * bool(job.error and output.get("ref"))
            return [
                f"turnkeeper retry {job.parent_id if plan == Status.FAILED else own}",
                *keep,
                *rework,
                *shell,
                *skip,
            ]
        case Status.COMPLETED if output.get("workspace"):
            return [f"turnkeeper merge {job.id}", *rework, *shell]
        case Status.COMPLETED if output.get("nothing_done"):
            return rework + skip
        case Status.COMPLETED if output.get("unread"):
            return rework
    return []
