"""Reads what a run's commands have printed, a page at a time."""

from __future__ import annotations

from turnkeeper import kinds
from turnkeeper.errors import StoreUnavailable
from turnkeeper.model import Status
from turnkeeper.starts import parse_id
from turnkeeper.store.coding import logs
from turnkeeper.store.db.database import Database
from turnkeeper.store.run import runs

POLL_SECONDS = 0.2


class LogReader:
    """For a run that is not itself a command, a heading comes before each command's lines."""

    def __init__(self, database: Database, run_id: str, follow: bool, *, headings: bool = True) -> None:
        self.done = False
        self._database, self._run_id, self._follow, self._headings = database, parse_id(run_id), follow, headings
        self._offsets: dict[str, int] = {}
        self._finished: set[str] = set()
        self._last = self._run_id
        self._outlasts_outages = False

    def page(self) -> str:
        """Nothing at all, unless `done` is set, means that it is time to wait.

        For a follower, an outage after the first page only delays the next.
        """
        try:
            text = self._read()
        except StoreUnavailable:
            if self._outlasts_outages:
                return ""
            raise
        self._outlasts_outages = self._follow
        return text

    def _read(self) -> str:
        with self._database.connect() as connection:
            # Statuses are read before logs: a command stores its last lines before it ends.
            status, _ = runs.progress(connection, self._run_id)
            rows = runs.descendants(connection, self._run_id)
            commands = [
                (self._run_id, "", status),
                *((row.id, row.name, row.status) for row in rows if kinds.of(row).has_process),
            ]
            for run_id, name, its_status in commands:
                if run_id not in self._finished:
                    text, self._offsets[run_id] = logs.read(connection, run_id, self._offsets.get(run_id, 0))
                    if text:
                        is_new, self._last = self._headings and run_id != self._last, run_id
                        return f"==> {name} ({run_id})\n" * is_new + text
                    if Status(its_status).ended:
                        self._finished.add(run_id)
        self.done = status.ended or not self._follow
        return ""
