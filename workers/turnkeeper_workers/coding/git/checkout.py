"""Makes, moves and removes a work tree that borrows its objects from a mirror."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from turnkeeper.plans import addresses
from turnkeeper.plans.states import Snapshot
from turnkeeper_workers.coding.git import config_files, lfs
from turnkeeper_workers.coding.git.mirror import Mirror
from turnkeeper_workers.coding.git.program import Git


def create(folder: Path, mirror: Mirror, branch: str, at: Snapshot, wrap: Callable[[list[str]], list[str]]) -> Git:
    """`wrap` confines the checkout itself, since a filter may run a script from among the files."""
    folder.mkdir(parents=True)
    git, own = Git(folder, mirror.env, locks=mirror.locks), folder / ".git"
    hashing = "sha256" if len(at.head) == 64 else "sha1"
    git("init", "--quiet", "--template=", f"--initial-branch={branch}", f"--object-format={hashing}")
    (own / "info").mkdir(exist_ok=True)
    (own / "info/attributes").write_text(mirror.own.attributes, errors="surrogateescape")
    (own / "objects/info/alternates").write_bytes(os.fsencode(mirror.folder / "objects") + b"\n")
    if tags := mirror.git.run("show-ref", "--tags", ok=(0, 1))[1]:
        (own / "packed-refs").write_bytes(tags)
    if (mirror.folder / "shallow").exists():
        shutil.copy(mirror.folder / "shallow", own)
    with (own / "config").open("ab") as config:
        config.write(os.fsencode(_as_a_file(_settings(mirror, git))))
    lfs.download(mirror.git, mirror.url, at.commit)
    move(replace(git, wrap=wrap), at)
    config_files.ignore(git, mirror.own.copy_hooks(folder))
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


def _settings(mirror: Mirror, git: Git) -> dict[str, str]:
    origin = {
        "remote.origin.url": mirror.url,
        "remote.origin.fetch": "+refs/heads/*:refs/remotes/origin/*",
        "remote.origin.pushurl": "/dev/null/commit-only--turnkeeper-does-the-merging",
    }
    return mirror.own.settings | lfs.settings(git) | origin | {"gc.auto": "0"}


def _as_a_file(settings: Mapping[str, str]) -> str:
    def quoted(value: str) -> str:
        return '"' + re.sub(r'(["\\])', r"\\\1", value).replace("\n", r"\n") + '"'

    def entry(name: str, value: str) -> str:
        section, *middle, key = name.split(".")
        return f"[{section}{' ' + quoted('.'.join(middle)) if middle else ''}]\n{key} = {quoted(value)}\n"

    return "".join(entry(name, value) for name, value in settings.items())
