"""Git is a job's checkpoint: what its workspace holds is kept under a ref, with the commit in the database."""

from __future__ import annotations

from contextlib import suppress
from typing import Literal

from turnkeeper.encoding import dumps
from turnkeeper.plans import addresses
from turnkeeper.plans.orders import Target
from turnkeeper.plans.schema import Stage
from turnkeeper.plans.states import COMMITTED, UNCOMMITTED, Snapshot
from turnkeeper_workers.coding.git import diffs, uncommittable
from turnkeeper_workers.coding.git.program import GitError
from turnkeeper_workers.coding.job import guards
from turnkeeper_workers.coding.job.context import JobTurn

Author = Literal["agent", "command", "person"]


def save(job: JobTurn, author: Author) -> None:
    state, before = job.state, job.saved
    if (now := job.workspace.snapshot(before)) == before:
        return
    state.saved, state.ref, state.shared = now, job.workspace.keep(now.commit), False
    if author == "command":
        note_litter(job)
    if now.head != before.head:
        _void_what_has_passed(job, author)
    store_diffs(job)
    if not addresses.is_path(job.order.repo.url):
        share(job)


def share(job: JobTurn) -> None:
    """Put the saved work where other hosts, and people, can reach it."""
    if job.state.ref and not job.state.shared:
        job.state.shared = _publish(job, job.saved.commit, job.state.ref)


def share_if_possible(job: JobTurn) -> None:
    """For a job that stands still or ends. Its work is in the host's mirror in any case."""
    with suppress(GitError):
        share(job)


def set_aside(job: JobTurn, *commits: str) -> None:
    """Keep work that the job does not go on from."""
    for commit in commits:
        _publish(job, commit, ref := job.workspace.keep(commit))
        job.emit("work.kept", ref=ref, commit=commit)


def go_back_to(job: JobTurn, snapshot: Snapshot) -> None:
    if (now := job.workspace.snapshot(snapshot)) != snapshot:
        set_aside(job, now.commit)
    job.workspace.move_to(snapshot)


def remove_the_workspace(job: JobTurn) -> None:
    if job.workspace.build == job.state.build:
        now = job.workspace.snapshot(job.saved)
        unsaved = [now.commit] * ((now.head, now.tree) != (job.saved.head, job.saved.tree))
        set_aside(job, *unsaved, *uncommittable.side_tips(job.workspace.git, now.commit))
    job.workspace.remove()


def undo_what_a_check_changed(job: JobTurn) -> None:
    """Later checks must see what would be merged. It waits for the next turn, so that a crash changes no verdict."""
    job.workspace.undo(job.state.undo)
    job.emit("work.undone", files=job.state.undo[:100], ref=job.state.ref)
    job.state.undo = []
    save(job, "command")


def drop_dirty_files(job: JobTurn) -> None:
    """Checks must see what would be merged, and nothing else."""
    clean = job.mirror.snapshot_of(job.saved.head)
    go_back_to(job, clean)
    job.state.saved = clean  # Its ref still leads to it.
    store_diffs(job)


def note_litter(job: JobTurn) -> None:
    """What commands leave is not committed for an agent. Only those that prepare for one may change tracked files."""
    state, now = job.state, job.saved
    for path, change in job.workspace.dirty(now.head, now.tree).items() if now.commit != now.head else ():
        if change.is_new or state.set_up < len(job.order.repo.setup) or state.stage in job.preparations:
            state.litter[path] = change.blob
        elif state.litter.get(path) != change.blob:
            state.undo.append(path)


def store_diffs(job: JobTurn) -> None:
    but, saved = [f":(exclude,literal){path}" for path in job.order.repo.copy_in], job.saved
    spans = {COMMITTED: (job.state.onto, "...", saved.head), UNCOMMITTED: (saved.head, "..", saved.commit)}
    for name, (old, dots, new) in spans.items():
        text = "" if old == new else diffs.between(job.mirror.git, f"{old}{dots}{new}", diffs.FOR_A_PERSON, *but)
        job.changes.records[name] = dumps(diffs.without_secrets(text))


def _publish(job: JobTurn, commit: str, ref: str) -> bool:
    if guards.copied_files_in(job, commit):
        return False
    job.mirror.push(commit, Target(url=job.order.repo.checkpoints_url, ref=ref))
    return True


def _void_what_has_passed(job: JobTurn, author: Author) -> None:
    """New commits send the job back to its first check. What comes before its first agent is no check of them."""
    state = job.state

    def stands(stage: Stage, itself_only: bool) -> bool:
        if stage.pushes:
            return False
        if stage.name in job.preparations and state.stage not in job.preparations:
            return True
        if author == "command":  # Or two commands that commit would send each other back for ever.
            return not (stage.review or stage.approval or stage.until)
        return bool(stage.agent or stage.verdict == "commits") and (itself_only or not stage.check)

    state.passed = [name for name in state.passed if stands(job.named(name), False)]
    state.worked = [name for name in state.worked if stands(job.named(name), True)]
    if state.answer and state.answer["decision"] == "approved":
        state.asked = state.answer = None
