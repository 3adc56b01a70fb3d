"""Leases, and the one thread that keeps all of a process's."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

from turnkeeper.errors import StoreUnavailable
from turnkeeper.store import turns
from turnkeeper.store.database import Database
from turnkeeper_workers.engine.locks import Lock, Locks, LocksUnavailable, TurnId
from turnkeeper_workers.engine.patience import warn
from turnkeeper_workers.engine.pulse import Pulse

log = logging.getLogger("turnkeeper")


class Stop(Enum):
    """Why a turn has to stop before its end."""

    LOST = auto()
    CANCELLED = auto()
    SHUTDOWN = auto()


class Lease:
    """One turn's hold on a run. It is lost only when the epoch moves: a lock that vanishes is taken again."""

    def __init__(self, turn: TurnId, lock: Lock | None) -> None:
        self.turn = turn
        self.lock = lock
        self.taken_at = self.renewed_at = time.monotonic()
        self.claimed = False
        self.stopped: Stop | None = None
        self.on_stop: Callable[[], None] = lambda: None

    def stop(self, why: Stop) -> None:
        if self.stopped not in (why, Stop.LOST):
            self.stopped = why
            self.on_stop()


class Leases:
    def __init__(self, database: Database, locks: Locks, pulse: Pulse) -> None:
        self._database = database
        self._locks = locks
        self._pulse = pulse
        self._seconds = database.settings.lease_seconds
        self._tick = min(0.5, self._seconds / 4)
        self._held: dict[TurnId, Lease] = {}
        self._closed = threading.Event()
        # Two threads, so that a database that hangs does not delay the renewals.
        self._threads = [
            threading.Thread(target=self._repeat, args=[job], name="turnkeeper-lease", daemon=True)
            for job in (self.renew_once, self.check_once)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closed.set()

    def __contains__(self, turn: TurnId) -> bool:
        return turn in self._held

    @contextmanager
    def hold(self, turn: TurnId, *, locked_by_parent: bool = False) -> Iterator[Lease | None]:
        """Gives None if someone else has the lock, or Redis is away. The dispatcher then replaces the ticket."""
        lease = Lease(turn, None if locked_by_parent else self._locks.lock(turn))
        if self._held.setdefault(turn, lease) is not lease:
            yield None
            return
        acquired = False
        try:
            acquired = self._acquire(lease)
            yield lease if acquired else None
        finally:
            del self._held[turn]
            if acquired and lease.lock:
                # A lock is named for its epoch. Once that is claimed, nobody waits for it, and it may just expire.
                lease.lock.release(urgent=not lease.claimed)

    def renew_once(self) -> None:
        for lease in list(self._held.values()):
            started = time.monotonic()
            if lease.lock is None or lease.stopped is Stop.LOST or started - lease.renewed_at < self._seconds / 4:
                continue
            if lease.lock.renew():
                lease.renewed_at = started
            elif lease.turn in self._held:
                # A take-over may already be on its way, so `renewed_at` waits for the next renewal.
                lease.lock.acquire()

    def check_once(self) -> None:
        """Stop the turns that were taken over or cancelled, and all of them once a shutdown is overdue."""
        leases = [lease for lease in list(self._held.values()) if lease.claimed]
        if self._pulse.overdue:
            for lease in leases:
                lease.stop(Stop.SHUTDOWN)
        if leases := [lease for lease in leases if time.monotonic() - lease.taken_at >= self._tick / 2]:
            self.check(leases)

    def check(self, leases: list[Lease]) -> None:
        standing = turns.standing(self._database, [lease.turn[0] for lease in leases])
        for lease in leases:
            epoch, cancel_requested = standing.get(lease.turn[0], (None, False))
            if epoch != lease.turn[1]:
                lease.stop(Stop.LOST)
            elif cancel_requested:
                lease.stop(Stop.CANCELLED)

    def is_fresh(self, lease: Lease) -> bool:
        """Whether the lock was renewed so lately that nobody can have taken the run over."""
        return time.monotonic() - lease.renewed_at < self._seconds * 0.75

    def _acquire(self, lease: Lease) -> bool:
        try:
            return lease.lock is None or lease.lock.acquire()
        except LocksUnavailable as error:
            warn("Cannot take a lease", error)
            return False

    def _repeat(self, job: Callable[[], None]) -> None:
        while not self._closed.wait(self._tick):
            try:
                job()
            except (LocksUnavailable, StoreUnavailable) as error:
                warn("Cannot keep leases; the turns in flight go on", error)
            except Exception:
                log.exception("Keeping leases failed")
