"""Gives a failure to a repairer. The repairer never gives the verdict: the stage runs again."""

from __future__ import annotations

from turnkeeper.plans.orders import Target
from turnkeeper.plans.schema import Stage
from turnkeeper.plans.states import Trouble
from turnkeeper_workers.coding.git import uncommittable
from turnkeeper_workers.coding.git.listing import listed
from turnkeeper_workers.coding.git.mirror import Conflict
from turnkeeper_workers.coding.job import committing, guards, launching, prompts, snapshots
from turnkeeper_workers.coding.job.context import Blocked, Failed, JobTurn
from turnkeeper_workers.coding.job.stage_result import StageResult
from turnkeeper_workers.engine.outcomes import Outcome
from turnkeeper_workers.engine.turn import actions


def after_a_verdict(job: JobTurn, stage: Stage, failure: str | None, output: str = "") -> None:
    if failure:
        after_a_failure(job, stage, failure, output)
    else:
        job.state.passed.append(stage.name)


def after_a_failure(job: JobTurn, stage: Stage, failure: str, output: str) -> None:
    job.state.worked = [name for name in job.state.worked if name != stage.name]
    if not _ask_for_one(job, stage, Trouble(stage=stage.name, text=f"{failure}\n\n{output}".strip())):
        used = job.state.repairs.get(stage.name)
        after = f" after {used} {'rework' if stage.review else 'repair'}{'s' * (used > 1)}" if used else ""
        raise Failed("StageFailed", f'The stage "{stage.name}" failed{after}. {failure}\n{output[-2000:]}'.strip())


def may_push(job: JobTurn, stage: Stage, target: Target, old: str | None) -> bool:
    if objection := committing.objection_to_a_push(job, target, old):
        job.record("hook", objection)
        after_a_failure(job, stage, objection, "")
    return not objection


def take_in(job: JobTurn, stage: Stage, theirs: str, name: str, message: str) -> bool:
    """Merge a commit into the job's work. False means that it conflicts, and that a repair is due."""
    new = job.mirror.combine(job.saved.head, theirs, message)
    if isinstance(new, Conflict):
        job.state.stage = stage.name
        after_a_conflict(job, stage, theirs, name, new.files)
        return False
    if new != job.saved.head:
        job.workspace.move_to(job.mirror.snapshot_of(new))
        snapshots.save(job, "agent")
        guards.check_commits(job)
    return True


def after_a_conflict(job: JobTurn, stage: Stage, theirs: str, name: str, files: list[str]) -> None:
    job.emit("merge.conflicted", files=files[:100], theirs=theirs)
    if not _ask_for_one(job, stage, Trouble(stage=stage.name, text=name, theirs=theirs, files=files)):
        raise Blocked(
            f"Its work conflicts with {name} in {listed(files)}. In {job.workspace.folder}, "
            f"run `git merge {theirs[:12]}` and resolve that"
        )


def launch(job: JobTurn, trouble: Trouble) -> Outcome:
    stage = job.named(trouble.stage)
    repair = job.order.job.repair_of(stage)
    assert repair
    outcome = launching.agent(job, "repair", stage, repair, prompts.for_repair(job, repair, trouble))
    if job.state.launch:
        job.state.repairs[stage.name] = job.state.repairs.get(stage.name, 0) + 1
        if trouble.theirs:
            job.workspace.move_to(job.mirror.snapshot_of(job.saved.head))
            job.workspace.begin_merge(trouble.theirs)
    return outcome


def judge(job: JobTurn, ending: StageResult) -> None:
    state, failure = job.state, ending.failure
    trouble = state.trouble
    assert trouble
    failure = failure or _objection(job, trouble) or committing.commit(job, "agent", f"repair {trouble.stage}")
    if failure:
        discard(job)
    ending.record(job, failure)
    state.trouble = state.began = None
    guards.check_commits(job)


def discard(job: JobTurn) -> None:
    """After a repairer that did not pass. Its commits count, as anyone's do, unless they may hold half a merge."""
    trouble = job.state.trouble
    if (trouble and trouble.theirs) or uncommittable.unfinished(job.workspace.git):
        snapshots.go_back_to(job, job.saved)
        return
    snapshots.save(job, "agent")
    job.state.began = None
    if not job.stage.agent:
        snapshots.drop_dirty_files(job)


def _objection(job: JobTurn, trouble: Trouble) -> str | None:
    git = job.workspace.git
    if what := uncommittable.unfinished(git):
        return f"It left {what}."
    if marked := uncommittable.marked(git, trouble.files):
        return f"It left the markers of a conflict in {listed(marked)}."
    if trouble.theirs and git.says("merge-base", "--is-ancestor", "HEAD", trouble.theirs):
        return (
            "It dropped the job's work." if job.workspace.snapshot().tree == job.mirror.tree(trouble.theirs) else None
        )
    return None


def _ask_for_one(job: JobTurn, stage: Stage, trouble: Trouble) -> bool:
    state, repair = job.state, job.order.job.repair_of(stage)
    if state.by_hand or not (repair and repair.agent) or state.repairs.get(stage.name, 0) >= repair.attempts:
        return False
    state.trouble, state.cleared, state.landing = trouble, False, None
    job.changes.actions.append(actions.release("merge:"))
    return True
