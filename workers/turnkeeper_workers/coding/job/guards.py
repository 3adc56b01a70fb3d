"""What a job's work may not be."""

from __future__ import annotations

from turnkeeper.plans import globs
from turnkeeper_workers.coding.git import uncommittable
from turnkeeper_workers.coding.git.listing import listed
from turnkeeper_workers.coding.job.context import Blocked, Failed, JobTurn


def check_commits(job: JobTurn) -> None:
    state, writes = job.state, job.order.job.writes
    for name, commit in state.siblings.items():
        if changed := job.workspace.changed_beside(name, commit):
            raise Failed("WroteOutside", f'It changed {listed(changed, 50)} in "{name}", which it may only read.')
    if job.saved.head == state.base:
        return
    if job.order.commit:
        raise Failed("CheckCommitted", f'The check "{state.stage}" made a commit. Acceptance may change nothing.')
    if leaked := copied_files_in(job, job.saved.head):
        raise Failed("CopiedFileCommitted", f"It committed {listed(leaked)}, which the plan only copies in.")
    if writes is not None and not state.by_hand:
        changed = job.mirror.changed(f"{state.onto}...{job.saved.head}")
        if outside := [path for path in changed if not globs.matches(writes, path)]:
            allowed = ", ".join(writes) or "nothing"
            raise Failed("WroteOutside", f"It changed {listed(outside, 50)}, outside its writes ({allowed}).")


def copied_files_in(job: JobTurn, commit: str) -> set[str]:
    if not (copies := job.order.repo.copy_in):
        return set()
    history = ("log", "--format=", "--name-only", "-z", "-m", "--full-history", f"{job.state.onto}..{commit}")
    return {path.strip() for path in job.mirror.git.items("--literal-pathspecs", *history, "--", *copies)} - {""}


def stranded(job: JobTurn, *, untracked: bool = False) -> str | None:
    """Work in the workspace that no snapshot holds. Checks leave untracked files, so those count only if asked."""
    if skipped := job.workspace.unsaved():
        return f"Git cannot add {listed(skipped)}: a repository with no commit, or a file that cannot be read"
    links = {path: entry for path, entry in job.mirror.files(job.saved.head).items() if " commit " in entry}
    before = job.mirror.files(job.state.onto or "") if links else {}
    found = (
        uncommittable.of_a_submodule(job.workspace.git, path, moved=before.get(path) != entry, untracked=untracked)
        for path, entry in links.items()
    )
    return next(filter(None, found), None)


def refuse_stranded_work(job: JobTurn, *, untracked: bool = False) -> None:
    if what := stranded(job, untracked=untracked):
        raise Blocked(f"{what}, which a merge would lose. See to that in {job.workspace.folder}")


def refuse_a_rewound_target(job: JobTurn, tip: str) -> None:
    """Merging would bring back what a person has removed. If they resume the job as it is, they mean that."""
    known, job.state.onto = job.state.onto or tip, tip
    if not job.mirror.contains(tip, known) and job.mirror.contains(job.saved.head, known):
        job.workspace.show_as_origin(job.target, tip)
        raise Blocked(
            f"{job.target} no longer has {known[:12]}, and the job's work would bring it back. To leave it out, run "
            f"`git rebase --onto {tip[:12]} {known[:12]}` in {job.workspace.folder}"
        )
