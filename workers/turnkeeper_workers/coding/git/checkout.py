"""Makes, moves and removes a work tree that borrows its objects from a mirror."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from turnkeeper.plans import addresses
from turnkeeper.plans.states import Snapshot
from turnkeeper_workers.coding.git.mirror import Mirror
from turnkeeper_workers.coding.git.program import Git


def create(folder: Path, mirror: Mirror, branch: str, at: Snapshot) -> Git:
    folder.mkdir(parents=True)
    git, own = Git(folder, mirror.git.env, locks=mirror.git.locks), folder / ".git"
    git("init", "--quiet", "--template=", f"--initial-branch={branch}")
    (own / "info").mkdir(exist_ok=True)
    (own / "objects/info/alternates").write_bytes(os.fsencode(mirror.folder / "objects") + b"\n")
    if tags := mirror.git.run("show-ref", "--tags", ok=(0, 1))[1]:
        (own / "packed-refs").write_bytes(tags)
    if (mirror.folder / "shallow").exists():
        shutil.copy(mirror.folder / "shallow", own)
    with (own / "config").open("ab") as config:
        config.write(os.fsencode(_settings(mirror)))
    move(git, at)
    if (folder / ".gitmodules").exists():
        update_submodules(git, mirror)
    return git


def move(git: Git, at: Snapshot) -> None:
    git("reset", "--quiet", "--hard", at.commit)
    git("clean", "--quiet", "-fd")
    if at.commit != at.head:
        git("reset", "--quiet", "--mixed", at.head)


def update_submodules(git: Git, mirror: Mirror, ok: Sequence[int] = (0,)) -> None:
    # Git keeps a stranger's repository from naming local paths. One that is local itself may.
    local = ["-c", "protocol.file.allow=always"] * bool(addresses.folder_of(mirror.url))
    git(*local, "submodule", "update", "--quiet", "--init", "--recursive", "--checkout", ok=ok)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # Go's module cache, for one, makes its folders read-only.
        for parent, names, _ in os.walk(folder):
            for each in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not each.is_symlink():
                        each.chmod(0o700)
        shutil.rmtree(folder)


def _settings(mirror: Mirror) -> str:
    def quoted(value: str) -> str:
        return '"' + re.sub(r'(["\\])', r"\\\1", value.replace("\n", " ")) + '"'

    return (
        f"[user]\nname = {quoted(mirror.identity['user.name'])}\nemail = {quoted(mirror.identity['user.email'])}\n"
        f'[remote "origin"]\nurl = {quoted(mirror.url)}\nfetch = +refs/heads/*:refs/remotes/origin/*\n'
        "pushurl = /dev/null/commit-only--turnkeeper-does-the-merging\n"
        "[gc]\nauto = 0\n"
    )
