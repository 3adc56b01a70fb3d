"""Leases, and the two threads that keep all of a process's."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

from turnkeeper.errors import StoreUnavailable
from turnkeeper.log import warn
from turnkeeper.store.db.database import Database
from turnkeeper.store.turn import turns
from turnkeeper_workers.engine.locks import Kept, Locks, LocksUnavailable, TurnId
from turnkeeper_workers.engine.shared_flags import SharedFlags

_FIRST_LOCK_SECONDS = 0.25
"""Not a share of this worker's lease, since a dispatcher with a shorter one would come sooner."""

log = logging.getLogger("turnkeeper")


class Stop(Enum):
    """Why a turn has to stop before its end."""

    LOST = auto()
    CANCELLED = auto()
    SHUTDOWN = auto()
    REFUSED = auto()
    """Its progress cannot be stored."""


class Lease:
    """One turn's hold on a run. It is lost only when the epoch moves: a lock that vanishes is taken again."""

    def __init__(self, turn: TurnId, *, locked_by_parent: bool) -> None:
        self.turn = turn
        self.locked_by_parent = locked_by_parent
        self.was_locked = False
        self.taken_at = self.renewed_at = time.monotonic()
        self.claimed = False
        self.stopped: Stop | None = None
        self.on_stop: Callable[[], None] = lambda: None

    def stop(self, why: Stop) -> None:
        if self.stopped not in (why, Stop.LOST):
            self.stopped = why
            self.on_stop()


class Leases:
    """The claim is what excludes others. A lock shows that a turn is alive, so a short turn never takes its own.

    Processes that share a worker's id `lock_first`, or a claim whose reply was lost could be taken for a sibling's.
    """

    def __init__(self, database: Database, locks: Locks, flags: SharedFlags, *, lock_first: bool = False) -> None:
        self._lock_first = lock_first or not locks.suspect_after
        self._is_cut_off = False
        self._database = database
        self._locks = locks
        self._flags = flags
        self._seconds = database.settings.lease_seconds
        self._tick = min(0.5, self._seconds / 4)
        self._held: dict[TurnId, Lease] = {}
        self._closed = threading.Event()
        # Two threads, so that a database that hangs does not delay the renewals.
        self._threads = [
            threading.Thread(target=self._repeat, args=chore, name="turnkeeper-lease", daemon=True)
            for chore in ((self.renew_once, min(self._tick, _FIRST_LOCK_SECONDS)), (self.check_once, self._tick))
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
        """Gives None if someone else has the lock, or Redis is known to be away. The ticket is then replaced."""
        lease = Lease(turn, locked_by_parent=locked_by_parent)
        if self._held.setdefault(turn, lease) is not lease:
            yield None
            return
        try:
            needs_lock = not locked_by_parent and (self._lock_first or self._is_cut_off)
            yield lease if not needs_lock or self._acquire(lease) else None
        finally:
            if lease.was_locked:
                # A lock is named for its epoch. Once that is claimed, nobody waits for it, and it may just expire.
                self._locks.release(turn, urgent=not lease.claimed)
            del self._held[turn]

    def renew_once(self) -> None:
        started = time.monotonic()
        leases = [
            lease
            for lease in list(self._held.values())
            if not lease.locked_by_parent
            and lease.stopped is not Stop.LOST
            and started - lease.renewed_at >= (self._seconds / 4 if lease.was_locked else _FIRST_LOCK_SECONDS)
        ]
        if not leases:
            return
        with self._reaching_locks():
            kept = self._locks.keep([lease.turn for lease in leases])
        for lease, how in zip(leases, kept, strict=True):
            # If the lock had vanished or comes late, a take-over may be on its way, and only the next renewal counts.
            if how is Kept.EXTENDED or (how is Kept.TAKEN and not lease.was_locked and self.is_fresh(lease)):
                lease.renewed_at = started
            lease.was_locked |= how is Kept.TAKEN

    def check_once(self) -> None:
        """Stop the turns that were taken over or cancelled, and all of them once a shutdown is overdue."""
        leases = [lease for lease in list(self._held.values()) if lease.claimed]
        if self._flags.overdue:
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
        """Whether the turn began, or its lock was renewed, so lately that nobody can have taken the run over."""
        return time.monotonic() - lease.renewed_at < self._seconds * 0.75

    def _acquire(self, lease: Lease) -> bool:
        try:
            with self._reaching_locks():
                lease.was_locked = self._locks.acquire(lease.turn)
        except LocksUnavailable as error:
            warn("Cannot take a lease", error)
        return lease.was_locked

    @contextmanager
    def _reaching_locks(self) -> Iterator[None]:
        """A worker that cannot keep leases must start no turns, or each long one would be taken over."""
        try:
            yield
        except LocksUnavailable:
            self._is_cut_off = True
            raise
        self._is_cut_off = False

    def _repeat(self, job: Callable[[], None], seconds: float) -> None:
        while not self._closed.wait(seconds):
            try:
                job()
            except (LocksUnavailable, StoreUnavailable) as error:
                warn("Cannot keep leases; the turns in flight go on", error)
            except Exception:
                log.exception("Keeping leases failed")
