"""Copies a CLI's login and settings out of the user's home."""

import json
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any


def locate(environment: Mapping[str, str], variable: str, default: str) -> Path:
    """The folder that a variable names, or else its default in the user's home."""
    return Path(environment.get(variable) or Path(environment.get("HOME") or Path.home(), default))


def copy(source: Path, target: Path, *patterns: str) -> None:
    """Copy whichever exist, into a folder that only the user can open."""
    target.mkdir(parents=True, exist_ok=True)
    target.chmod(0o700)
    for pattern in patterns:
        for path in source.glob(pattern):
            if path.is_dir():
                shutil.copytree(path, target / path.name, ignore=_dangling)
            elif path.is_file():
                shutil.copy(path, target / path.name)


def copy_login(source: Path, target: Path, *names: str) -> None:
    """Without its refresh tokens. Each works once, so a copy that used one would log the user out."""

    def blanked(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: "" if re.fullmatch("refresh(_token|Token)?", name) else value for name, value in fields.items()}

    copy(source, target)
    for name in names:
        with suppress(FileNotFoundError, ValueError):
            (target / name).write_text(json.dumps(json.loads((source / name).read_bytes(), object_hook=blanked)))


def _dangling(folder: str, names: list[str]) -> list[str]:
    # copytree's own option for this looks for a relative link's target in the current directory.
    return [name for name in names if not Path(folder, name).exists()]
