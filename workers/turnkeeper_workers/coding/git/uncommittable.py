"""What a commit of a workspace's files would get wrong, or would not hold."""

from __future__ import annotations

import os

from turnkeeper_workers.coding.git.listing import listed
from turnkeeper_workers.coding.git.program import Git

_REPLAYS = {"rebase-merge": "a rebase", "rebase-apply": "a rebase", "sequencer": "a cherry-pick"}


def unfinished(git: Git) -> str | None:
    """A merge whose conflicts were edited away is finished by the commit."""
    if replay := next((name for file, name in _REPLAYS.items() if (git.folder / ".git" / file).exists()), None):
        return f"{replay} in progress"
    sides: dict[str, set[str]] = {}
    for entry, _, path in (item.partition("\t") for item in git.items("ls-files", "-z", "--unmerged")):
        sides.setdefault(path, set()).add(entry[-1])
    # A file that one side has deleted has no markers. Only `git add` or its removal says which side wins.
    undecided = [path for path, stages in sides.items() if not stages >= {"2", "3"} and (git.folder / path).exists()]
    files = {*undecided, *_untouched(git, list(sides)), *marked(git, list(sides))}
    return f"a conflict in {listed(files)}" if files else None


def marked(git: Git, files: list[str]) -> list[str]:
    search = ("--literal-pathspecs", "grep", "-lzE", "^(<<<<<<<|>>>>>>>) ", "--", *files)
    return sorted(set(git.items(*search, ok=(0, 1)))) if files else []


def side_tips(git: Git, commit: str) -> list[str]:
    """Of the branches and the stash that a commit does not contain."""
    return git("for-each-ref", "--format=%(objectname)", f"--no-merged={commit}", "refs/heads", "refs/stash").split()


def of_a_submodule(git: Git, path: str, *, moved: bool, untracked: bool) -> str | None:
    if moved and path not in _submodules(git):
        return f"{path} is a git repository of its own, and no submodule"
    if not (git.folder / path / ".git").exists():
        return None
    if changes := git.items(
        "-C", path, "status", "--porcelain", "-z", "--no-renames", "-unormal" if untracked else "-uno"
    ):
        return f"The submodule {path} has changes in {listed(item[3:] for item in changes)}"
    if moved and git("-C", path, "rev-list", "-n1", "HEAD", "--not", "--remotes"):
        return f"The submodule {path} has commits that its remote lacks"
    return None


def _untouched(git: Git, files: list[str]) -> set[str]:
    """Those that are still as a merge left them. A binary file or a link gets no markers, only our side's content."""
    if not (files and git.says("rev-parse", "--quiet", "--verify", "AUTO_MERGE")):
        return set()
    edited = git.items("--literal-pathspecs", "diff", "--name-only", "--no-renames", "-z", "AUTO_MERGE", "--", *files)
    return {path for path in files if path not in edited and os.path.lexists(git.folder / path)}


def _submodules(git: Git) -> list[str]:
    found = git.items("config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$", ok=(0, 1))
    return [item.partition("\n")[2] for item in found]
