"""A file for probes, which can read it without starting Python."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from turnkeeper.errors import InvalidInput
from turnkeeper.log import warn


class Heartbeat:
    """The file appears when the worker can take turns, and stays fresh in an outage, which no restart would mend."""

    def __init__(self, path: Path, worker: Any) -> None:
        self._path, self._worker = path, worker
        self._has_consumed = False
        try:
            path.touch()
            path.unlink()  # The last worker's must not speak for this one.
        except OSError as error:
            raise InvalidInput(f"Cannot write {path}: {error.strerror}. Set TURNKEEPER_HEARTBEAT_FILE.") from None

    def beat(self) -> None:
        self._has_consumed = self._has_consumed or bool(self._worker.consumer.task_consumer)
        try:
            if self._has_consumed:
                self._path.touch()
        except OSError as error:
            warn("Cannot touch the heartbeat file", error)
