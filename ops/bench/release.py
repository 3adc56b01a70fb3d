"""Installs an earlier commit with its own dependencies, in an environment of its own, and keeps it for the next run."""

import subprocess
import sys
from pathlib import Path

import servers

COMMIT = "68c3f66"

_VENV = servers.BENCH / "releases" / COMMIT


def programs() -> Path:
    if not (installed := _VENV / "installed").exists():
        print(f"Installing {COMMIT} into {_VENV}", file=sys.stderr)
        with servers.scratch() as folder:
            for words in (
                ("git", "-C", servers.BENCH.parents[1], "archive", "--output", folder / "source.tar", COMMIT),
                ("tar", "-x", "-f", folder / "source.tar", "-C", folder),
                (sys.executable, "-m", "venv", _VENV),
                (_VENV / "bin/python", "-m", "pip", "install", "--quiet", f"{folder}[openai]"),
            ):
                subprocess.run(words, check=True)
        installed.touch()
    return _VENV / "bin"
