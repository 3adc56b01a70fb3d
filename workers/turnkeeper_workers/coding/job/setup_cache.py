"""Keeps the files that a repository's set-up has made, for the host's next workspace."""

from __future__ import annotations

import json
import mmap
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from turnkeeper import spool
from turnkeeper.encoding import digest
from turnkeeper.plans import addresses, globs
from turnkeeper.plans.schema import stored
from turnkeeper_workers.coding.git import checkout, inputs, locking
from turnkeeper_workers.coding.job.context import JobTurn

_KEPT = 3
_LIFE_SECONDS = 7 * 24 * 3600
_OF_GIT = ("config", "hooks")


def keep(job: JobTurn) -> None:
    """Only of a workspace that no agent has been in, and whose tracked files set-up has left alone."""
    if not (entry := _entry(job)) or entry.exists() or job.saved.commit != job.state.base:
        return
    top, tracked = job.workspace.folder, job.workspace.git.items("ls-files", "-z", "--recurse-submodules")
    left_out = {top / name for name in (*tracked, *job.order.repo.copy_in)}
    left_out |= {each for each in (top / ".git").iterdir() if each.name not in _OF_GIT}
    left_out |= {top / name / ".git" for name, it in job.mirror.files(job.saved.tree).items() if " commit " in it}
    with locking.holding(entry.parent / "lock"):
        checkout.remove(draft := entry.with_name("draft"))
        try:
            _copy(top, draft / "files", left_out.__contains__)
            _copy(job.workspace.cache, draft / "cache", lambda path: False)
            mentions = [str(path.relative_to(draft)) for path in draft.rglob("*") if _mentions(path, job.id)]
            spool.put(draft / "about.json", {"job": job.id, "mentions": mentions, "at": time.time()})
            checkout.remove(entry)
            draft.rename(entry)
        except OSError as error:
            job.emit("setup.not_cached", why=str(error)[:500])
        entries = sorted(entry.parent.glob("*/about.json"), key=os.path.getmtime, reverse=True)
        for old in (draft, *(each.parent for each in entries[_KEPT:])):
            checkout.remove(old)


def restore(job: JobTurn) -> str | None:
    """Into a workspace that is being built. Returns the job whose set-up it was."""
    if not (entry := _entry(job)):
        return None
    places = {"files": job.workspace.folder, "cache": job.workspace.cache}
    with locking.holding(entry.parent / "lock"):
        about = spool.take(entry / "about.json", float("inf"))
        if not about or time.time() - about["at"] > _LIFE_SECONDS:
            checkout.remove(entry)
            return None
        checkout.remove(job.workspace.folder / ".git/hooks")
        (job.workspace.folder / ".git/config").unlink()
        passed_over = set()

        def is_there(path: Path) -> bool:
            part, *rest = path.relative_to(entry).parts
            there = places[part].joinpath(*rest)
            if is_taken := there.is_symlink() or (there.exists() and not (there.is_dir() and _is_a_folder(path))):
                passed_over.add(there)
            return is_taken

        for part, place in places.items():
            _copy(entry / part, place, is_there)
        os.utime(entry / "about.json")
    for part, _, name in (each.partition("/") for each in about["mentions"]):
        path = places[part] / name
        if passed_over.isdisjoint([path, *path.parents]):
            _repoint(path, about["job"], job.id)
    return str(about["job"])


def _entry(job: JobTurn) -> Path | None:
    order, repo = job.order, job.order.repo
    if not (repo.cache and repo.setup) or order.siblings or order.commit:
        return None
    files = job.mirror.files(job.saved.tree)
    wanted = {name: entry for name, entry in files.items() if globs.matches(repo.cache.inputs or ["**"], name)}
    copied = (
        path
        for name in repo.copy_in
        for path in (job.workspace.folder / name, *(job.workspace.folder / name).rglob("*"))
    )
    key = [
        [stored(repo), order.repo_name, job.fleet.tenant(), job.mirror.own.settings, job.mirror.own.hooks_digest],
        [order.job.env, order.job.sandbox, order.job.network],
        [wanted or files, [inputs.of_a_file(path) for path in sorted(copied) if path.is_file()]],
    ]
    return job.host.setups / addresses.key(repo.url) / digest(json.dumps(key, sort_keys=True))[:32]


def _copy(source: Path, target: Path, is_left_out: Callable[[Path], bool]) -> None:
    def ignore(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if is_left_out(Path(folder, name))]

    shutil.copytree(source, target, symlinks=True, ignore=ignore, dirs_exist_ok=True)


def _is_a_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _mentions(path: Path, job_id: str) -> bool:
    if path.is_symlink():
        return job_id in str(path.readlink())
    if not (path.is_file() and path.stat().st_size):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(job_id.encode()) >= 0


def _repoint(path: Path, old: str, new: str) -> None:
    """A virtual environment, for one, holds its own path. Ids have one length, so this is safe in a binary too."""
    if path.is_symlink():
        target = str(path.readlink()).replace(old, new)
        path.unlink()
        path.symlink_to(target)
        return
    before, content = path.stat(), path.read_bytes().replace(old.encode(), new.encode())
    path.chmod(0o600)
    path.write_bytes(content)
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
