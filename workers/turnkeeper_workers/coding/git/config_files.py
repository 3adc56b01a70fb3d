"""The files that steer git in a workspace. They are put back after each process, which can then hide nothing by them.

Shell does the copying, so that for a job with a sandbox it happens inside one.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from turnkeeper_workers.coding.git.program import Git, GitError

_OWN = ("config", "info", "hooks", "objects/info/alternates")

_KEEP = """
kept=$1; shift
for each; do
    mkdir -p "$(dirname "$kept/$each")"; rm -rf "$kept/$each"
    [ ! -e ".git/$each" ] || cp -Rp ".git/$each" "$kept/$each" || exit
done
"""
_RESTORE = """
kept=$1; shift
[ -d .git ] && [ ! -L .git ] || { rm -f .git && git init --quiet --template= && echo new; } || exit
for each; do rm -rf ".git/$each"; [ ! -e "$kept/$each" ] || cp -Rp "$kept/$each" ".git/$each" || exit; done
"""


def keep(git: Git, kept: Path) -> None:
    _run(git, _KEEP, str(kept), *_OWN, *_hooks_of_submodules(git))


def restore(git: Git, kept: Path, head: str) -> None:
    """A git directory that was deleted is made again around the files, at `head`."""
    if _run(git, _RESTORE, str(kept), *_OWN, *_hooks_of_submodules(git)):
        git("update-ref", "HEAD", head)
        git("reset", "--quiet", "--mixed")


def ignore(git: Git, paths: Iterable[str]) -> None:
    patterns = "".join("/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) + "\n" for path in paths if "\n" not in path)
    if patterns:
        _run(git, "cat >> .git/info/exclude", input=patterns)


def unlock(git: Git) -> None:
    """After a process was killed, perhaps in the middle of a git command."""
    git.execute(["find", ".git", "-name", "*.lock", "-type", "f", "-delete"])


def _hooks_of_submodules(git: Git) -> Iterator[str]:
    """Their settings stay as they are, since `git mv` and `git submodule` have reason to change those."""
    own = git.folder.resolve() / ".git"
    if (modules := own / "modules").resolve() != modules:
        return  # A link may lead to a repository that is not the job's.
    for folder, folders, files in os.walk(modules):
        if "HEAD" in files and "objects" in folders:
            yield str(Path(folder, "hooks").relative_to(own))
            folders[:] = {"modules"} & {*folders}


def _run(git: Git, script: str, *arguments: str, input: str = "") -> bytes:
    status, output, errors = git.execute(["/bin/sh", "-c", script, "sh", *arguments], input)
    if status:
        raise GitError(f"The git directory of {git.folder} is damaged: {errors.decode(errors='replace')[:500]}")
    return output
