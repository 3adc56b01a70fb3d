"""An `until` stage. Between two tries of its command, the job has no process, slot or worker."""

from __future__ import annotations

import time

from turnkeeper.plans.schema import Stage
from turnkeeper_workers.coding.job import checking, repairing, snapshots
from turnkeeper_workers.coding.job.context import JobTurn
from turnkeeper_workers.coding.job.stage_result import StageResult
from turnkeeper_workers.engine.outcomes import NextTurn, Outcome
from turnkeeper_workers.engine.turn import actions

_DEFAULT_TIMEOUT = 24 * 3600
_SHORTEST_REST, _LONGEST_REST = 2, 300
_CANNOT_RUN = (None, 126, 127)


def begin(job: JobTurn, stage: Stage) -> Outcome:
    state = job.state
    if job.order.job.pushes and job.saved.head == state.base:
        state.passed.append(stage.name)
        return NextTurn()
    if state.resting:
        return rest(job)
    outcome = checking.begin(job, stage, "until", stage.until)
    state.polling_since = (state.polling_since or time.time()) if state.launch else None
    return outcome


def rest(job: JobTurn) -> Outcome:
    stage = job.stage
    seconds = stage.every or min(max(_waited(job) / 4, _SHORTEST_REST), _LONGEST_REST)
    left = (stage.timeout or _DEFAULT_TIMEOUT) - _waited(job)
    job.changes.actions.append(actions.release("plan:"))
    job.wait_for("until", stage=stage.name)
    return job.wait_for("sleep", job.state.resting, timeout=max(min(seconds, left), 0))


def judge(job: JobTurn, stage: Stage, ending: StageResult) -> None:
    said, failure, timeout = ending.result.verdict, ending.failure, stage.timeout or _DEFAULT_TIMEOUT
    checked = {"commit": job.saved.head, "tree": job.saved.tree}
    # A command that only looks has made no commit, so one that has come is a person's.
    snapshots.save(job, "command" if job.workspace.head() == job.saved.head else "person")
    if job.saved.head != checked["commit"]:
        job.state.polling_since = None
        return
    if said and said["verdict"] == "fail":
        failure = f"It reported fail: {said['reason'] or 'with no reason'}"
    elif failure and _waited(job) >= timeout:
        failure = f"It had not succeeded after {timeout:g} s. {failure}"
    elif failure and ending.result.code not in _CANNOT_RUN:
        job.state.resting = job.new_request_id()
        return
    job.state.polling_since = None
    failure = checking.conclude(job, stage, ending, failure, checked)
    repairing.after_a_verdict(job, stage, failure, ending.result.tail)


def _waited(job: JobTurn) -> float:
    return time.time() - (job.state.polling_since or time.time())
