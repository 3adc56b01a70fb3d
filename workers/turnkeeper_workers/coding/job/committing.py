"""Commits and pushes as a person's git would make them: past the repository's hooks only if those agree."""

from __future__ import annotations

from dataclasses import replace

from turnkeeper.plans.orders import Target
from turnkeeper_workers.coding.git import hooks, uncommittable
from turnkeeper_workers.coding.git.program import Git
from turnkeeper_workers.coding.job import launching, snapshots
from turnkeeper_workers.coding.job.context import Blocked, JobTurn
from turnkeeper_workers.engine.turn import Stop, actions


def commit(job: JobTurn, author: snapshots.Author, what: str) -> str | None:
    """Commit what is dirty, and save. Returns a hook's objection, with nothing saved."""
    order = job.order
    usual = f"{order.item.title[:200]}\n\n{order.name}: {what}" if order.item else f"{order.name}: {what}"
    message = (job.filled(order.job.commit_message or "").strip() or usual).encode(errors="replace").decode()
    if words := job.workspace.commit_leftovers(_git(job), message, job.state.litter):
        return f"A hook of the repository refused the commit:\n{words[-3000:]}"
    snapshots.save(job, author)
    snapshots.note_litter(job)  # A hook may have left some.
    return None


def objection_to_a_push(job: JobTurn, target: Target, old: str | None) -> str | None:
    if job.state.pre_pushed != job.saved.head:
        words = hooks.pre_push(_git(job), job.saved.head, target, old)
        if words:
            return f"The repository's pre-push hook refused:\n{words[-3000:]}"
        job.state.pre_pushed = job.saved.head
    return None


def take_in_what_a_person_did(job: JobTurn) -> None:
    """Unless an agent comes next, it is committed, since checks must see what would land."""
    state, workspace, stage, head = job.state, job.workspace, job.stage, job.saved.head
    is_for_an_agent = state.trouble or (stage.agent and stage.name not in (*state.worked, *state.passed))
    if state.tampered and not state.by_hand:
        snapshots.go_back_to(job, job.saved)
    elif state.by_hand or (not is_for_an_agent and workspace.snapshot(job.saved) != job.saved):
        if what := uncommittable.unfinished(workspace.git):
            raise Blocked(f"{workspace.folder} has {what}. Finish that or abort it")
        if objection := commit(job, "person", "changes that were left uncommitted"):
            raise Blocked(f"{objection}\nSee to that in {workspace.folder}")
    else:
        snapshots.save(job, "person")
    state.touched, state.tampered = False, []
    if job.saved.head != head and not (state.landing and state.landing.recorded):
        state.cleared, state.polling_since, state.resting = False, None, None
        job.changes.closes.append("until")
        job.changes.actions.append(actions.release("merge:"))


def _git(job: JobTurn) -> Git:
    stage = job.stage
    online = job.order.job.network and stage.network
    git = job.workspace.with_hooks(job.order.withheld, launching.environment(job, stage), network=online)
    return replace(git, is_unwanted=lambda: job.turn.lease.stopped in (Stop.CANCELLED, Stop.LOST))
