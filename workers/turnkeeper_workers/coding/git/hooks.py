"""The git commands on which a repository's hooks have a say. Each returns the words of a hook that refuses."""

from __future__ import annotations

import os

from turnkeeper.plans.orders import Target
from turnkeeper.redaction import Redactor
from turnkeeper_workers.coding.git.program import Git, GitError

_LAST_CHARACTERS = 16_000


def commit(git: Git, message: str) -> str | None:
    words = ("commit", "--quiet", "--allow-empty", "--cleanup=whitespace", "--file=-")
    status, output, errors = git.execute(git.argv(*words), message)
    if status > 1:  # Whatever status a hook refuses with, git's own is 1.
        raise GitError(f"git commit failed: {_said(errors)[-1000:]}")
    return _said(output + errors) if status else None


def pre_push(git: Git, commit: str, target: Target, old: str | None) -> str | None:
    """The push itself is the mirror's, which runs nothing of a workspace's."""
    if not os.access(hook := git.folder / git("rev-parse", "--git-path", "hooks/pre-push"), os.X_OK):
        return None
    update = f"HEAD {commit} {target.ref} {old or '0' * len(commit)}\n"
    status, output, errors = git.execute(["/bin/sh", "-c", '"$@"', "sh", str(hook), "origin", target.url], update)
    return _said(output + errors) if status else None


def _said(output: bytes) -> str:
    return Redactor().feed(output.decode(errors="replace"))[-_LAST_CHARACTERS:].strip() or "It printed nothing."
