"""A job's landing: combine, test, record, and only then move the branch."""

from __future__ import annotations

from turnkeeper.plans import addresses
from turnkeeper.plans.schema import Stage
from turnkeeper.plans.states import Landing
from turnkeeper_workers.coding.git import landing as branch
from turnkeeper_workers.coding.git.mirror import Conflict
from turnkeeper_workers.coding.job import guards, launching, repairing, snapshots
from turnkeeper_workers.coding.job.context import JobTurn
from turnkeeper_workers.coding.job.stage_result import StageResult
from turnkeeper_workers.engine.outcomes import NextTurn, Outcome, Wait
from turnkeeper_workers.engine.turn import actions


def merge(job: JobTurn, stage: Stage) -> Outcome:
    state, mirror, head = job.state, job.mirror, job.saved.head
    if not (state.landing or state.cleared):
        guards.refuse_stranded_work(job)
    if head == state.base:
        return _done(job, None)
    is_on_a_server = not addresses.folder_of(job.order.repo.url)
    if is_on_a_server and not (
        state.landing or repairing.may_push(job, stage, job.order.final or job.target, state.onto)
    ):
        return NextTurn()
    in_order = job.order.max_parallel and job.order.merge_order == "dispatch" and not (state.cleared or state.by_hand)
    if in_order or not job.fleet.hold(branch.lock(job.target)):
        job.changes.actions.append(actions.give_up("plan:"))
        return job.wait_for("integration") if in_order else Wait()

    old = mirror.fetch(job.target)
    if state.landing and branch.has_landed(mirror, old, state.landing):
        return _done(job, state.landing)
    guards.refuse_a_rewound_target(job, old)
    guards.check_commits(job)
    if not (state.landing and state.landing.old == old and mirror.contains(state.landing.new, head)):
        state.landing = None
        new = mirror.combine(old, head, f"Merge {job.order.plan}/{job.order.name}\n\nTurnkeeper-Job: {job.id}\n")
        if isinstance(new, Conflict):
            job.workspace.show_as_origin(job.target, old)
            repairing.after_a_conflict(job, stage, old, _name(job), new.files)
            return NextTurn()
        state.landing = Landing(old=old, new=new)
    if state.landing.new == old:
        return _done(job, None)
    if (test := job.order.repo.test) and not state.landing.tested:
        outcome = launching.command(job, "test", stage, test)
        if state.launch:
            job.workspace.move_to(mirror.snapshot_of(state.landing.new))
        return outcome
    return _land(job, state.landing)


def judge_test(job: JobTurn, stage: Stage, ending: StageResult) -> None:
    landing = job.state.landing
    assert landing
    combined = job.mirror.snapshot_of(landing.new)
    ending.record(job, ending.failure, commit=combined.head, tree=combined.tree)
    if not ending.failure:
        landing.tested = True
        job.workspace.move_to(job.saved)
        return
    # Whoever repairs it needs the tree that failed.
    job.workspace.move_to(combined)
    snapshots.save(job, "agent")
    job.state.landing = None
    repairing.after_a_failure(job, stage, f"The repository's test failed. {ending.failure}", ending.result.tail)


def has_landed(job: JobTurn) -> bool:
    """For a job that is being cancelled."""
    landing = job.state.landing
    if (
        not job.state.landed
        and landing
        and landing.recorded
        and branch.has_landed(job.mirror, job.mirror.fetch(job.target), landing)
    ):
        _done(job, landing)
    return job.state.landed


def _land(job: JobTurn, landing: Landing) -> Outcome:
    branch.check(job.mirror, job.target, landing)
    landing.recorded = True
    job.emit("merge.recorded", into=str(job.target), old=landing.old, new=landing.new)
    job.changes.actions.append(actions.unless_cancelled)
    job.store()
    return _done(job, landing) if branch.land(job.mirror, job.target, landing) else NextTurn()


def _done(job: JobTurn, landing: Landing | None) -> Outcome:
    state = job.state
    state.landed, state.landing = True, landing
    state.passed.append(job.merge_stage.name)
    job.changes.actions.append(actions.release("merge:"))
    if landing:
        job.record("merge", commit=landing.new, tree=job.mirror.tree(landing.new), by=state.by_hand)
        job.emit("merge.landed", into=str(job.target), old=landing.old, new=landing.new, by=state.by_hand)
    return NextTurn()


def _name(job: JobTurn) -> str:
    return str(job.target) if job.target.is_branch else "the integration branch"
