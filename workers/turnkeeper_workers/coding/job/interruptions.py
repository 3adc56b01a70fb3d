"""Endings that are no verdict on the work. The stage is launched again, now or after an operator has acted."""

from __future__ import annotations

from turnkeeper.model import RunError
from turnkeeper.plans.states import Launch
from turnkeeper_workers.coding.job.context import Blocked, JobTurn

_INTERRUPTIONS = 3
_OPERATOR_MUST = {
    "LoginRequired": "Log it in as the worker's user on the host {host}, or run it there once to renew its login",
    "NeedsAttendance": "Set it up to run unattended on the host {host}",
    "CannotStart": "Mend that",
    "Unconfined": "Mend that",
}
_NOT_COUNTED = ("RateLimited", "Paused", *_OPERATOR_MUST)


def is_one(launch: Launch, error: RunError) -> bool:
    if error.type == "CannotStart":
        return launch.agent is not None  # A missing test program is a failure like any other, which a repair may mend.
    return error.type in ("Interrupted", "OutOfTime", *_NOT_COUNTED)


def absorb(job: JobTurn, launch: Launch, error: RunError) -> None:
    state = job.state
    job.emit("stage.interrupted", stage=state.stage, activity=launch.activity, cause=error.type)
    state.limited += error.type == "RateLimited"
    if launch.agent and error.type in _NOT_COUNTED:
        state.launches -= 1
        job.changes.usage = {"attempts": state.launches}
        if launch.activity == "repair" and state.trouble:
            state.repairs[state.trouble.stage] -= 1
    elif launch.activity == "repair":
        state.trouble = None  # It was counted. The stage says whether another is needed.
    if advice := _OPERATOR_MUST.get(error.type):
        who = f'The agent "{launch.agent}"' if launch.agent else f'The stage "{state.stage}"'
        raise Blocked(f"{who} cannot run: {error.message.rstrip('.')}. {advice.format(host=job.host.id)}")
    state.interruptions += error.type == "Interrupted"
    if state.interruptions > _INTERRUPTIONS:
        state.interruptions = 0
        raise Blocked(f'The stage "{state.stage}" was interrupted {_INTERRUPTIONS + 1} times. Find what ends it')


def lose_with_the_workspace(job: JobTurn) -> None:
    """Whatever the child did, or still does, is in a workspace that is no longer the job's."""
    launch, job.state.launch = job.state.launch, None
    assert launch
    absorb(job, launch, RunError(type="Interrupted", message=""))
    if job.order.interrupted == "block":
        raise Blocked(
            f'The stage "{job.state.stage}" was lost with its workspace, and the plan says to block then. Look'
        )
