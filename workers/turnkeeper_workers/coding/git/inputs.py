"""The SHA-256 of a check's inputs. Those inside a repository are read from a tree, where no later edit reaches them."""

from __future__ import annotations

import glob
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from turnkeeper.plans import globs
from turnkeeper.plans.schema import File
from turnkeeper_workers.coding.git.mirror import Mirror


def hashes(
    inputs: Iterable[File], own: tuple[Mirror, str], beside: Mapping[str, tuple[Mirror, str]], folder: str
) -> dict[str, str]:
    """One that is missing has no entry. A folder or a pattern has the hash of a list of its files."""

    def of(file: File) -> str | None:
        if file.sibling in beside:
            return _inside(*beside[file.sibling], file.path.split("/", 2)[2])
        return _outside(file, folder) if file.is_outside else _inside(*own, file.path.removeprefix("./"))

    return {file.path: sha256 for file in inputs if (sha256 := of(file))}


def _inside(mirror: Mirror, tree: str, path: str) -> str | None:
    """A link counts for what it leads to, since that is what a command reads."""
    if target := mirror.behind_links(tree, path):
        status, content = mirror.git.run("cat-file", "blob", target, ok=range(256))
        if not status:
            return hashlib.sha256(content).hexdigest()
    files = {name: entry for name, entry in mirror.files(tree).items() if globs.matches([path], name)}
    links = {name: mirror.behind_links(tree, name) or "" for name, entry in files.items() if entry.startswith("120000")}
    return _of_a_list(files | links or ({path: target} if target else {}))


def _outside(file: File, folder: str) -> str | None:
    path = Path(folder, os.path.expanduser(file.path))  # noqa: PTH111 (an unknown user is a missing file)
    if path.is_file():
        return of_a_file(path)
    found = path.rglob("*") if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return _of_a_list({str(each): of_a_file(each) for each in found if each.is_file()})


def of_a_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _of_a_list(entries: dict[str, str]) -> str | None:
    return hashlib.sha256(json.dumps(entries, sort_keys=True).encode()).hexdigest() if entries else None
