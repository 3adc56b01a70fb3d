"""Git LFS. A mirror has the content for each commit that it fetches or keeps, and uploads it before the commit."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from turnkeeper.plans import addresses
from turnkeeper_workers.coding.git import attributes
from turnkeeper_workers.coding.git.listing import listed
from turnkeeper_workers.coding.git.program import Git, GitError

_FILTER = {"clean": "git-lfs clean -- %f", "smudge": "git-lfs smudge -- %f", "process": "git-lfs filter-process"}
_POINTER = re.compile(r"^oid sha256:([0-9a-f]{64})$", re.MULTILINE)
_LONGEST_POINTER = 1024
_AT_ONCE = 500
# A partial download would leave pointers where the checks expect files.
_SETTINGS = {"lfs.fetchinclude": "", "lfs.fetchexclude": "", "lfs.skipdownloaderrors": "false"}


def settings(git: Git) -> dict[str, str]:
    """For a workspace, whether or not anyone has run `git lfs install`."""
    filter = {f"filter.lfs.{name}": value for name, value in (_FILTER | {"required": "true"}).items()}
    return filter | _SETTINGS if _is_installed(git) else {}


def download(mirror: Git, url: str, commit: str) -> None:
    if "lfs" in attributes.filters(mirror, commit):
        if not _is_installed(mirror):
            raise GitError(f"{url} uses Git LFS, and the worker's host has no git-lfs. Install it")
        _lfs(mirror, "fetch", _remote(url), commit)


def take(mirror: Path, workspace: Path) -> None:
    """Copy out what the workspace's filter has stored. Only what has its name as its hash is taken."""
    for path in (workspace / ".git/lfs/objects").glob("*/*/*"):
        kept, is_plain = _path(mirror, path.name), path.is_file() and path.resolve() == path
        if is_plain and re.fullmatch("[0-9a-f]{64}", path.name) and not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            with path.open("rb") as source, tempfile.NamedTemporaryFile(dir=mirror / "lfs") as draft:
                shutil.copyfileobj(source, draft)
                draft.seek(0)
                if hashlib.file_digest(draft, "sha256").hexdigest() == path.name:
                    os.fsync(draft.fileno())
                    Path(draft.name).chmod(0o644)
                    kept.hardlink_to(draft.name)


def upload(mirror: Git, url: str, commit: str) -> None:
    """The content that no fetched branch has. A commit whose files would be lost is refused."""
    if not ((mirror.folder / "lfs").exists() or "lfs" in attributes.filters(mirror, commit)):
        return
    small = f"--filter=blob:limit={_LONGEST_POINTER}"
    new = mirror("rev-list", "--objects", "--no-object-names", small, commit, "--not", "--glob=refs/seen")
    blobs = mirror("cat-file", "--batch-check=%(objecttype) %(objectname)", input=new + "\n" * bool(new))
    names = "".join(f"{line[5:]}\n" for line in blobs.splitlines() if line.startswith("blob "))
    oids = set(_POINTER.findall(mirror("cat-file", "--batch", input=names)))
    here = sorted(oid for oid in oids if _path(mirror.folder, oid).exists())
    if lacking := oids - set(here):
        files = (line.split(" ", 2) for line in _lfs(mirror, "ls-files", "--long", commit).splitlines())
        if lost := [path for oid, _, path in files if oid in lacking]:
            raise GitError(f"Git LFS has no content for {listed(lost)}. Add the files themselves, not their pointers")
    for start in range(0, len(here), _AT_ONCE):
        _lfs(mirror, "push", "--object-id", _remote(url), *here[start:][:_AT_ONCE])


def _lfs(git: Git, *words: str) -> str:
    options = [word for name, value in _SETTINGS.items() for word in ("-c", f"{name}={value}")]
    return replace(git, options=[*git.options, *options])("lfs", *words)


def _remote(url: str) -> str:
    return f"file://{folder}" if (folder := addresses.folder_of(url)) else url


def _path(mirror: Path, oid: str) -> Path:
    return mirror / "lfs/objects" / oid[:2] / oid[2:4] / oid


def _is_installed(git: Git) -> bool:
    return bool(shutil.which("git-lfs", path=git.env.get("PATH")))
