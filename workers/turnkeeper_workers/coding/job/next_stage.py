"""What a job does next."""

from __future__ import annotations

from turnkeeper.plans.schema import Stage
from turnkeeper_workers.coding.job import (
    approving,
    checking,
    cleanup,
    committing,
    driving,
    launching,
    merging,
    polling,
    prompts,
    provision,
    publishing,
    repairing,
    reworking,
    snapshots,
    verdicts,
    vetting,
)
from turnkeeper_workers.coding.job.context import Failed, JobTurn
from turnkeeper_workers.engine.fleet import Want
from turnkeeper_workers.engine.outcomes import Block, NextTurn, Outcome, Wait

_NEED_A_SLOT = ("agent", "run", "review")


def advance(job: JobTurn) -> Outcome:
    state = job.state
    if job.turn.run.cancel_requested:
        return cleanup.after_a_cancel(job)
    if state.blocked:
        return Block(state.blocked)
    if elsewhere := provision.choose_a_host(job):
        return elsewhere
    if state.launch:
        return verdicts.attend(job, state.launch)
    if state.rework:
        reworking.send_back(job)
        return NextTurn()
    if state.error:
        return cleanup.fail(job, state.error)
    if state.landed:
        return cleanup.complete(job)
    if state.asked and not state.answer:
        return approving.ask(job)
    return _admission(job) or _prepare(job) or _begin(job)


def _admission(job: JobTurn) -> Outcome | None:
    state, order = job.state, job.order
    is_midway, stage = (
        state.landing or (state.stage in state.worked and state.stage not in state.passed),
        _next_stage(job),
    )
    if not (is_midway or state.by_hand or stage is None) and job.fleet.is_paused():
        state.touched = bool(state.saved)
        return NextTurn()
    is_ours_anyway = state.by_hand or state.landing or not order.ticket
    if not is_ours_anyway and (
        taken := job.fleet.take_ticket(order.ticket or "", order.name, job.turn.run.parent_id or "")
    ):
        raise Failed("TicketTaken", f"Run {taken.plan_id} of its plan has taken this ticket meanwhile.")
    # Always in this order, or two jobs could each hold what the other waits for.
    wants = [Want(f"lock:{name}") for name in sorted(order.job.locks)]
    if order.max_parallel and not state.by_hand and (state.trouble or (stage and stage.kind in _NEED_A_SLOT)):
        wants.append(Want(f"plan:{job.turn.run.parent_id}", order.max_parallel))
    return None if all(map(job.fleet.hold, wants)) else Wait()


def _prepare(job: JobTurn) -> Outcome | None:
    state, setup = job.state, job.order.repo.setup
    provision.provide_a_workspace(job)
    if state.set_up < len(setup):
        return launching.command(job, "setup", Stage(name="setup", run=setup[state.set_up]), setup[state.set_up])
    if state.undo:
        snapshots.undo_what_a_check_changed(job)
    if state.touched:
        committing.take_in_what_a_person_did(job)
    if state.vetted != state.build and not state.by_hand:
        vetting.vet(job)
    if job.order.driven and not state.by_hand:
        return job.wait_for("driver")
    if state.trouble:
        return repairing.launch(job, state.trouble)
    return driving.gather(job) if state.driving else None


def _next_stage(job: JobTurn) -> Stage | None:
    if job.state.by_hand:
        return job.merge_stage
    return next((stage for stage in job.steps if stage.name not in job.state.passed), None)


def _begin(job: JobTurn) -> Outcome:
    state = job.state
    if (stage := _next_stage(job)) is None:
        return cleanup.complete(job)
    if state.stage != stage.name:
        state.stage, state.began, state.interruptions = stage.name, None, 0
        state.polling_since = state.resting = None
    state.began = state.began or job.saved.head
    if stage.name in state.worked or (stage.check and not (stage.agent or stage.run)):
        return checking.begin(job, stage, "check", stage.check)
    if stage.agent:
        return launching.agent(job, "work", stage, stage, prompts.for_work(job, stage))
    if stage.review:
        return launching.agent(job, "review", stage, stage, prompts.for_review(job, stage))
    if stage.approval:
        return approving.decide(job, stage) if state.answer else approving.ask(job)
    if stage.pushes:
        return publishing.publish(job, stage)
    if stage.until:
        return polling.begin(job, stage)
    return merging.merge(job, stage) if stage.merge else checking.begin(job, stage, "work", stage.run)
