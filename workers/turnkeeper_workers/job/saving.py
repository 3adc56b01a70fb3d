"""Git is a job's checkpoint: what its workspace holds is kept under a ref, with the commit in the database."""

from __future__ import annotations

from contextlib import suppress
from typing import Literal

from turnkeeper.encoding import dumps
from turnkeeper.plans import addresses, globs
from turnkeeper.plans.orders import Target
from turnkeeper.plans.schema import Stage
from turnkeeper.plans.states import Snapshot
from turnkeeper.redaction import Redactor
from turnkeeper_workers.git.checkouts import listed
from turnkeeper_workers.git.program import GitError
from turnkeeper_workers.job.context import Blocked, Failed, Job

Author = Literal["agent", "command", "person"]


def save(job: Job, author: Author) -> None:
    state, before = job.state, job.saved
    if (now := job.workspace.snapshot(before)) == before:
        return
    state.saved, state.ref, state.shared = now, job.workspace.keep(now.commit), False
    if author == "command" and now.commit != now.head:
        state.litter |= job.workspace.added(before.commit, now.commit)
    if now.head != before.head:
        _void_what_has_passed(job, author)
    job.changes.records["diff"] = dumps(_diff(job))
    if not addresses.is_path(job.order.repo.url):
        share(job)


def commit_and_save(job: Job, author: Author, message: str) -> None:
    job.workspace.commit_leftovers(message, job.state.litter)
    save(job, author)


def share(job: Job) -> None:
    """Put the saved work where other hosts, and people, can reach it."""
    if job.state.ref and not job.state.shared:
        job.state.shared = _publish(job, job.saved.commit, job.state.ref)


def share_if_possible(job: Job) -> None:
    """For a job that stands still or ends. Its work is in the host's mirror in any case."""
    with suppress(GitError):
        share(job)


def set_aside(job: Job, snapshot: Snapshot) -> str:
    """Keep work that the job does not go on from. Returns its ref."""
    ref = job.workspace.keep(snapshot.commit)
    _publish(job, snapshot.commit, ref)
    job.emit("work.kept", ref=ref, commit=snapshot.commit)
    return ref


def go_back_to(job: Job, snapshot: Snapshot) -> None:
    if (now := job.workspace.snapshot(snapshot)) != snapshot:
        set_aside(job, now)
    job.workspace.move_to(snapshot)


def drop_dirty_files(job: Job) -> None:
    """Checks must see what would be merged, and nothing else."""
    clean = job.mirror.snapshot_of(job.saved.head)
    go_back_to(job, clean)
    job.state.saved = clean  # Its ref still leads to it.


def take_in_what_a_person_did(job: Job) -> None:
    state, workspace = job.state, job.workspace
    if state.tampered and not state.by_hand:
        go_back_to(job, job.saved)
    elif state.by_hand or (job.stage.merge and workspace.snapshot(job.saved) != job.saved):
        if files := workspace.unresolved():
            raise Blocked(f"{workspace.folder} has a conflict in {listed(files)}. Resolve it")
        commit_and_save(job, "person", f"{job.order.name}: changes that were left uncommitted")
    else:
        save(job, "person")
    state.touched, state.tampered = False, []


def guard(job: Job) -> None:
    """Fail a job whose commits hold what they may not."""
    state, writes = job.state, job.order.job.writes
    if job.saved.head == state.base:
        return
    if job.order.commit:
        raise Failed("CheckCommitted", f'The check "{state.stage}" made a commit. Acceptance may change nothing.')
    if leaked := _copied_files_in(job, job.saved.head):
        raise Failed("CopiedFileCommitted", f"It committed {listed(leaked)}, which the plan only copies in.")
    if writes is not None and not state.by_hand:
        changed = job.mirror.changed(f"{state.onto}...{job.saved.head}")
        if outside := [path for path in changed if not globs.matches(writes, path)]:
            allowed = ", ".join(writes) or "nothing"
            raise Failed("WroteOutside", f"It changed {listed(outside, 50)}, outside its writes ({allowed}).")


def stranded(job: Job) -> list[str]:
    """Repositories inside the workspace that have work which no snapshot holds."""
    links = {path: entry for path, entry in job.mirror.files(job.saved.commit).items() if " commit " in entry}
    before = job.mirror.files(job.state.onto or "") if links else {}
    return [path for path, entry in links.items() if job.workspace.has_own_work(path, moved=before.get(path) != entry)]


def _diff(job: Job) -> str:
    """For readers on other machines."""
    but = [f":(exclude,literal){path}" for path in job.order.repo.copy_in]
    return Redactor().feed(job.mirror.diff(f"{job.state.onto}...{job.saved.commit}", *but))


def _publish(job: Job, commit: str, ref: str) -> bool:
    if _copied_files_in(job, commit):
        return False
    job.mirror.push(commit, Target(url=job.order.repo.checkpoints or job.order.repo.url, ref=ref))
    return True


def _copied_files_in(job: Job, commit: str) -> set[str]:
    if not (copies := job.order.repo.copy_in):
        return set()
    history = ("log", "--format=", "--name-only", "-z", "-m", "--full-history", f"{job.state.onto}..{commit}")
    return {path.strip() for path in job.mirror.git.items("--literal-pathspecs", *history, "--", *copies)} - {""}


def _void_what_has_passed(job: Job, author: Author) -> None:
    """New commits send the job back to its first check. What comes before its first agent is no check of them."""
    state, names = job.state, [each.name for each in job.steps]
    first = next((at for at, each in enumerate(job.steps) if each.agent), 0)
    is_past_it = state.stage not in names[:first]

    def stands(stage: Stage, itself_only: bool) -> bool:
        if is_past_it and stage.name in names[:first]:
            return True
        if author == "command":  # Or two commands that commit would send each other back for ever.
            return not (stage.review or stage.approval)
        return bool(stage.agent or stage.verdict == "commits") and (itself_only or not stage.check)

    state.passed = [name for name in state.passed if stands(job.named(name), False)]
    state.worked = [name for name in state.worked if stands(job.named(name), True)]
    if state.answer and state.answer["decision"] == "approved":
        state.asked = state.answer = None
