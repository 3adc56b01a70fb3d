"""Waits for a stage's child, and gives the verdict when it has ended."""

from __future__ import annotations

from turnkeeper.model import RunInfo, Status
from turnkeeper.plans.schema import Stage
from turnkeeper.plans.states import Launch
from turnkeeper_workers.coding.git import uncommittable
from turnkeeper_workers.coding.job import (
    checking,
    committing,
    driving,
    guards,
    interruptions,
    launching,
    merging,
    messages,
    polling,
    repairing,
    reviewing,
    setup_cache,
    snapshots,
)
from turnkeeper_workers.coding.job.context import Failed, JobTurn
from turnkeeper_workers.coding.job.stage_result import StageResult
from turnkeeper_workers.engine.outcomes import Block, NextTurn, Outcome, Wait
from turnkeeper_workers.engine.turn import actions


def attend(job: JobTurn, launch: Launch) -> Outcome:
    child = job.fleet.look([launch.child])[launch.child]
    is_overruled = job.state.by_hand and launch.activity not in ("setup", "test")
    if is_overruled or child.status == Status.CANCELLED:
        job.changes.closes += job.state.questions
        job.state.questions = {}
    messages.put_to_a_person(job, launch)
    if not child.status.ended:
        waiting = launching.await_child(job, launch)
        if is_overruled:
            job.changes.actions.append(actions.cancel(child.id))
        elif child.status == Status.BLOCKED:
            return Block(child.reason or "")
        return waiting
    if job.state.questions:
        return Wait()
    if job.state.answered and job.turn.late_mail():  # It may say that the process has heard its answer.
        return NextTurn()
    if is_overruled:
        job.state.launch = None
        if job.workspace.build == job.state.build:
            job.workspace.reclaim(job.saved.head, killed=True)
            snapshots.save(job, "agent" if launch.agent else "command")
    elif job.state.driving and child.status == Status.COMPLETED and (children := driving.await_children(job)):
        return children
    else:
        judge(job, launch, child)
    return polling.rest(job) if job.state.resting else NextTurn()


def judge(job: JobTurn, launch: Launch, child: RunInfo) -> None:
    if job.workspace.build != job.state.build:
        interruptions.lose_with_the_workspace(job)
        return
    ending, stage = StageResult.of(job, launch, child), job.stage
    job.state.launch = None
    # What set-up adds, such as hooks or a filter, stays. In a sandbox it may be an agent's code, and a person's git
    # would run it.
    if launch.activity != "setup" or job.order.job.sandbox:
        job.workspace.reclaim(job.saved.head, killed=bool(ending.error))
    if launch.activity == "review":
        reviewing.refuse_changes(job, ending)
    if ending.error and interruptions.is_one(launch, ending.error):
        _put_in_order(job, launch, was_counted=ending.error.type in ("Interrupted", "OutOfTime"))
        interruptions.absorb(job, launch, ending.error)
        return
    job.state.limited = 0
    if job.state.answered:  # It has ended without the answer to its question, so it goes again with that.
        _put_in_order(job, launch, was_counted=False)
        job.emit("stage.interrupted", stage=stage.name, activity=launch.activity, cause="Answered")
        return
    match launch.activity:
        case "setup":
            _judge_setup(job, ending)
        case "review":
            reviewing.judge(job, stage, ending)
        case "repair":
            repairing.judge(job, ending)
        case "test":
            merging.judge_test(job, stage, ending)
        case "until":
            polling.judge(job, stage, ending)
        case "work" | "check":
            _judge_work(job, stage, ending)


def _put_in_order(job: JobTurn, launch: Launch, was_counted: bool) -> None:
    if launch.activity == "test":
        job.workspace.move_to(job.saved)
    elif launch.activity == "repair" and was_counted:
        repairing.discard(job)
    elif launch.activity not in ("setup", "review"):
        snapshots.save(job, "agent" if launch.agent else "command")


def _judge_setup(job: JobTurn, ending: StageResult) -> None:
    ending.record(job, ending.failure)
    if ending.error:
        raise Failed("SetupFailed", f"A set-up command failed. {ending.failure}\n{ending.result.tail[-2000:]}")
    if job.state.set_up + 1 == len(job.order.repo.setup):
        job.workspace.accept_set_up(job.saved)
        snapshots.save(job, "command")
        setup_cache.keep(job)
    job.state.set_up += 1


def _judge_work(job: JobTurn, stage: Stage, ending: StageResult) -> None:
    state, launch = job.state, ending.launch
    failure = ending.failure or (_objection(job, stage, ending) if launch.activity == "work" else None)
    checked = {"commit": job.saved.head, "tree": job.saved.tree}
    if launch.agent and not failure:
        failure = committing.commit(job, "agent", stage.name)
    if failure or not launch.agent:
        snapshots.save(job, "agent" if launch.agent else "command")
    if launch.agent:
        ending.record(job, failure)
    else:
        failure = checking.conclude(job, stage, ending, failure, checked)
    guards.check_commits(job)
    if failure:
        repairing.after_a_failure(job, stage, failure, ending.result.tail)
    elif stage.check and launch.activity == "work":
        state.worked.append(stage.name)
    else:
        state.passed.append(stage.name)
    if launch.agent and not failure and (job.workspace.folder / ".gitmodules").exists():
        guards.refuse_stranded_work(job, untracked=True)


def _objection(job: JobTurn, stage: Stage, ending: StageResult) -> str | None:
    """Why a process that has passed by its exit status does not pass the stage."""
    said = ending.result.verdict
    if what := uncommittable.unfinished(job.workspace.git):
        return f"It left {what}."
    if stage.verdict == "commits":
        head, began = job.workspace.head(), job.state.began or ""
        if job.workspace.git.says("merge-base", "--is-ancestor", head, began) and not driving.has_brought_commits(job):
            return "It made no commit."
    if stage.verdict == "reported" and said is None:
        return "It reported no verdict. It has to run: turnkeeper verdict pass|fail REASON"
    if stage.verdict == "reported" and said and said["verdict"] != "pass":
        return f"It reported {said['verdict']}: {said['reason'] or 'with no reason'}"
    return None
