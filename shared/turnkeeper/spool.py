"""The folder through which a command, its supervisor and the host's workers talk. It needs no credentials."""

from __future__ import annotations

import fcntl
import json
import os
import stat
from pathlib import Path
from typing import Any

VARIABLE = "TURNKEEPER_SPOOL"
MAX_REQUEST_BYTES = 8 * 2**20


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = folder / "lock"
        """Held for as long as the supervisor lives."""
        self.order = folder / "order.json"
        self.identity = folder / "identity.json"
        self.go = folder / "go"
        """Made once the identity is in the database. Until then, the command has done nothing."""
        self.stop = folder / "stop"
        self.log = folder / "log"
        self.exit = folder / "exit.json"
        self.requests = folder / "requests"
        """The only part that a sandbox may write to."""
        self.verdict = self.requests / "verdict"
        self.replies = folder / "replies"
        self.questions = folder / "questions"
        """A file for each that waits for a person. Meanwhile the command's time-outs stand still."""

    @property
    def open_questions(self) -> list[Path]:
        return [*self.questions.iterdir()] if self.questions.exists() else []

    @property
    def process(self) -> Any:
        return take(self.identity)

    @property
    def log_size(self) -> int:
        return self.log.stat().st_size if self.log.exists() else 0

    @property
    def is_supervised(self) -> bool:
        try:
            with self.lock.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                fcntl.flock(file, fcntl.LOCK_UN)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False


def put(path: Path, value: Any) -> None:
    """A reader sees all of it or none, also after a power cut."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    with draft.open("x") as file:
        json.dump(value, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def take(path: Path, limit: float = MAX_REQUEST_BYTES) -> Any:
    """None if it is missing, or is not a plain file of JSON within the limit. A command may have made it."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        found = os.fstat(descriptor)
        is_sound = stat.S_ISREG(found.st_mode) and found.st_size <= limit
        return json.loads(os.read(descriptor, found.st_size)) if is_sound else None
    except (ValueError, RecursionError):
        return None
    finally:
        os.close(descriptor)
