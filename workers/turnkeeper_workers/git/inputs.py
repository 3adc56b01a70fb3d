"""The SHA-256 of a check's inputs. Those inside a repository are read from a tree, where no later edit reaches them."""

from __future__ import annotations

import glob
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from turnkeeper.plans import globs
from turnkeeper.plans.schema import File
from turnkeeper_workers.git.mirror import Mirror


def hashes(mirror: Mirror, tree: str, inputs: Iterable[File], folder: str) -> dict[str, str]:
    """One that is missing has no entry. A folder or a pattern has the hash of a list of its files."""
    found = {each.path: _outside(each, folder) if each.is_outside else _inside(mirror, tree, each) for each in inputs}
    return {path: sha256 for path, sha256 in found.items() if sha256}


def _inside(mirror: Mirror, tree: str, file: File) -> str | None:
    return mirror.sha256(tree, file.path.removeprefix("./")) or _of_a_list(
        {path: entry for path, entry in mirror.files(tree).items() if globs.matches([file.path], path)}
    )


def _outside(file: File, folder: str) -> str | None:
    path = Path(folder, Path(file.path).expanduser())
    if path.is_file():
        return _of_a_file(path)
    found = path.rglob("*") if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return _of_a_list({str(each): _of_a_file(each) for each in found if each.is_file()})


def _of_a_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _of_a_list(entries: dict[str, str]) -> str | None:
    return hashlib.sha256(json.dumps(entries, sort_keys=True).encode()).hexdigest() if entries else None
