"""The loop that relays a host's spools. Every worker on the host has one, and all that it does is safe to do twice."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from turnkeeper import queues
from turnkeeper.errors import TurnkeeperError
from turnkeeper.log import warn
from turnkeeper.store.coding import hosts
from turnkeeper.store.db.database import Database
from turnkeeper.store.run.transitions import locked
from turnkeeper.store.waits import requests
from turnkeeper_workers.coding.command import tree
from turnkeeper_workers.coding.git import checkout
from turnkeeper_workers.coding.host import Host
from turnkeeper_workers.coding.relay import leftovers, pruned
from turnkeeper_workers.coding.relay.serving import Server
from turnkeeper_workers.engine.fleet import ship_log

_BUSY_SECONDS, _IDLE_SECONDS = 0.02, 0.1
_LOOK_SECONDS = 1.0
_SHIP_SECONDS = 0.2
_SWEEP_SECONDS = 5.0

log = logging.getLogger("turnkeeper")


@dataclass
class Seen:
    shipped: int | None = None
    shipped_at: float = -math.inf
    looked_at: float = -math.inf
    unsupervised_since: float = math.inf


@dataclass
class Relay:
    host: Host
    database: Database
    _seen: dict[str, Seen] = field(default_factory=dict)
    _closed: threading.Event = field(default_factory=threading.Event)
    _threads: list[threading.Thread] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._server = Server(self.host, self.database)

    def start(self) -> None:
        # Two threads, so that removing a large workspace delays no command.
        for job in (self._relay, self._sweep):
            self._threads.append(threading.Thread(target=job, name="turnkeeper-relay", daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        self._closed.set()
        for thread in self._threads:
            thread.join(3)
        self._seen.clear()
        _attempt(self.relay_once)
        self._server.close()

    def relay_once(self) -> None:
        self._seen = {name: self._seen.get(name) or Seen() for name in leftovers.run_ids_in(self.host.spools)}
        now, due = time.monotonic(), []
        for run_id, seen in self._seen.items():
            is_supervised = self.host.spool(run_id).is_supervised
            seen.unsupervised_since = math.inf if is_supervised else min(seen.unsupervised_since, now)
            # The moments after an exit are when the run has to be woken, and soon after that it has ended.
            if now - seen.looked_at >= _LOOK_SECONDS or 0 <= now - seen.unsupervised_since < 2 * _BUSY_SECONDS:
                due.append(run_id)
                seen.looked_at = now
            if is_supervised and seen.shipped is not None:
                _attempt(partial(self._attend, run_id, seen))
        if due:
            with self.database.connect() as connection:
                found = hosts.whereabouts(connection, due)
            # A spool whose run is unknown may be another database's, so it is left alone.
            for run in found:
                _attempt(partial(self._reconcile, run, self._seen[run.id]))

    def _attend(self, run_id: str, seen: Seen) -> None:
        where = self.host.spool(run_id)
        self._server.serve(run_id)
        if time.monotonic() - seen.shipped_at >= _SHIP_SECONDS and where.log_size > (seen.shipped or 0):
            with self.database.one_write() as connection:
                seen.shipped, seen.shipped_at = (
                    ship_log(connection, run_id, where.log, seen.shipped or None),
                    time.monotonic(),
                )

    def _reconcile(self, run: hosts.Whereabouts, seen: Seen) -> None:
        where = self.host.spool(run.id)
        seen.shipped = seen.shipped or 0
        if run.has_ended or queues.host_of(run.queue) != self.host.id:
            if where.is_supervised:
                where.stop.touch()
            else:
                if not where.exit.exists():
                    tree.end_strays(where, where.process, self.host.settings.grace_seconds)
                checkout.remove(where.folder)
        elif not where.is_supervised and run.waits_for & {"process", "orphan"}:
            self._wake(run.id)
        else:
            self._server.deliver_answers(run.id)

    def _wake(self, run_id: str) -> None:
        where = self.host.spool(run_id)
        with self.database.transaction() as connection, locked(connection, run_id) as run:
            if where.is_supervised:
                return
            for request in run.requests("process"):
                requests.answer(run, request, "exited")
            if run.requests("orphan") and not tree.strays(where, where.process):
                run.close(*run.requests("orphan"))

    def _relay(self) -> None:
        while not self._closed.wait(_BUSY_SECONDS if self._seen else _IDLE_SECONDS):
            _attempt(self.relay_once)

    def _sweep(self) -> None:
        clear_at = 0.0
        while not self._closed.is_set():
            _attempt(partial(leftovers.sweep, self.host, self.database))
            if time.monotonic() >= clear_at:
                _attempt(partial(pruned.clear_away, self.host, self.database))
                clear_at = time.monotonic() + 6 * self.host.settings.lease_seconds
            self._closed.wait(min(_SWEEP_SECONDS, self.host.settings.lease_seconds / 2))


def _attempt(job: Callable[[], object]) -> None:
    try:
        job()
    except FileNotFoundError:
        pass  # Another worker on this host has just removed it.
    except (TurnkeeperError, OSError) as error:
        warn("Commands are delayed", error)
    except Exception:
        log.exception("The relay failed, and will try again")
