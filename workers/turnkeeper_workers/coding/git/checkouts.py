"""A person's own checkouts of a repository. They are only ever read here."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from turnkeeper.plans import addresses
from turnkeeper_workers.coding.git.listing import listed
from turnkeeper_workers.coding.git.program import Git

_OPERATIONS = {
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "sequencer": "a cherry-pick or a revert",
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase",
    "BISECT_LOG": "a bisection",
}
# A rebase or a bisection detaches HEAD, and notes here which branch it is about.
_DETACHED_FROM = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")


def unfit(url: str, ref: str | None, env: Mapping[str, str], *, merges: bool) -> str | None:
    """Why no work should start on a repository."""
    if (folder := addresses.folder_of(url)) is None:
        return None
    if not any(each.exists() for each in (folder / ".git", folder / "HEAD")):
        return f"{folder} is not a git repository. Give the top folder of one as its `url`"
    if Git(folder, env).says("config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$"):
        return f"{folder} is a partial clone, which git cannot fetch from. Give its remote's URL"
    if merges and (folder / ".git").is_file():
        found = Git(folder, env)("rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir").split("\n")
        if found[0] == found[1] and ref in (None, Git(folder, env)("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))):
            return (
                f"{folder} is a submodule or has a separate git directory, and git cannot move a branch that is "
                "checked out there. Name the branch with `into`, and switch to another"
            )
    for git, _ in _on(url, ref, env):
        if files := set(git.items("diff", "--name-only", "--diff-filter=U", "-z")):
            return f"{git.folder} is in the middle of a conflict, in {listed(files)}. Resolve it or abort it"
    return None


def in_the_way(url: str, ref: str, added: Iterable[str], env: Mapping[str, str]) -> str | None:
    """Why a branch may not move now. `added` is only read if the branch is checked out."""
    for git, own in _on(url, ref, env):
        if operation := next((name for file, name in _OPERATIONS.items() if (own / file).exists()), None):
            return f"{git.folder} has {operation} in progress. Finish it or abort it"
        common = git.folder / git("rev-parse", "--git-common-dir")
        if lock := next(filter(Path.exists, (own / "index.lock", own / "HEAD.lock", common / f"{ref}.lock")), None):
            return f"{git.folder} is locked by {lock}. Let that git command end, or remove the file if none is running"
        if changes := _changes(git):
            return changes
        # Git would overwrite an ignored file without a word.
        paths = set(added)
        paths |= {str(above) for path in paths for above in Path(path).parents if not _is_folder(git.folder / above)}
        present = [path for path in paths if os.path.lexists(git.folder / path)]
        if present and (others := git.items("--literal-pathspecs", "ls-files", "-z", "--others", "--", *present)):
            return f"{git.folder} has untracked files that the merge would overwrite: {listed(others)}. Move them"
    return None


def dirty(url: str, ref: str | None, env: Mapping[str, str]) -> str | None:
    """What would stand in a merge's way, if it came now."""
    changes = next(filter(None, (_changes(git) for git, _ in _on(url, ref, env))), None)
    return changes and f"{changes}, or the merge will block. Jobs start from the last commit, without them."


def _changes(git: Git) -> str | None:
    files = [item[3:] for item in git.items("status", "--porcelain", "-z", "-uno", "--no-renames")]
    return f"{git.folder} has uncommitted changes, in {listed(files)}. Commit or stash them" if files else None


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _on(url: str, ref: str | None, env: Mapping[str, str]) -> Iterator[tuple[Git, Path]]:
    """Each work tree that has the branch, with its git directory. With no branch, the repository's own."""
    if (folder := addresses.folder_of(url)) is None or (ref and not ref.startswith("refs/heads/")):
        return
    for block in Git(folder, env)("worktree", "list", "--porcelain", "-z").split("\0\0")[:-1]:
        facts = dict(item.partition(" ")[::2] for item in block.split("\0"))
        git = Git(Path(facts["worktree"]), env)
        is_candidate = facts.get("branch", ref) == ref if ref else git.folder == folder.resolve()
        if "bare" not in facts and is_candidate and git.folder.is_dir():
            own = Path(git("rev-parse", "--absolute-git-dir"))
            noted = [path.read_text().strip() for name in _DETACHED_FROM if (path := own / name).exists()]
            if not ref or "branch" in facts or {ref, ref.removeprefix("refs/heads/")} & {*noted}:
                yield git, own
