"""Publishes from the database all that is due. Every worker has one, for the queues that it consumes."""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from turnkeeper import queues
from turnkeeper.errors import TurnkeeperError
from turnkeeper.log import warn
from turnkeeper.model import Status
from turnkeeper.store.coding import hosts
from turnkeeper.store.db import notifications
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet import backlog, dispatch, hooks, workers
from turnkeeper.store.run.filters import Only
from turnkeeper.store.turn.claims import Ticket
from turnkeeper.store.waits import grants
from turnkeeper_workers.engine.engine import Broker, log_failure
from turnkeeper_workers.engine.fairness import window
from turnkeeper_workers.engine.locks import Locks, LocksUnavailable
from turnkeeper_workers.engine.metrics import TurnMetrics
from turnkeeper_workers.engine.publishing import SLOT_SECONDS, Pass
from turnkeeper_workers.engine.shared_flags import SharedFlags
from turnkeeper_workers.engine.unserved_queues import UnservedQueues

SCAN_SECONDS = 1.0
MISSING_SECONDS = 2.0
"""A ticket that is neither in the broker nor claimed for this long is sent again."""
_BACKLOG_SECONDS = 0.1
_REST_SECONDS = 0.01
_STALLED_SECONDS = 10

log = logging.getLogger("turnkeeper")


@dataclass
class Dispatcher:
    me: workers.Worker
    database: Database
    locks: Locks
    broker: Broker
    flags: SharedFlags
    on_scan: Callable[[list[str]], None] = lambda queues: None
    """Told at each scan which of its queues hold tickets that are not being claimed."""
    only: Only | None = None
    hooks: Mapping[str, Mapping[str, str]] | None = None
    """For each queue, its hooks' tasks by occasion. None leaves hooks to other workers."""
    missing_seconds: float = MISSING_SECONDS
    metrics: TurnMetrics = field(default_factory=TurnMetrics)
    on_beat: Callable[[], None] = lambda: None
    """Called after each scan, whether or not it succeeded, once the worker has announced itself."""

    _slots: Counter[str] = field(default_factory=Counter)
    _unserved: UnservedQueues = field(default_factory=UnservedQueues)
    _favours_the_lightest: bool = False
    """Every other pass favours the lanes that have waited longest. So a newcomer is quick, and starves nobody."""
    _announced_at: float = float("-inf")
    _passed_at: float = field(default_factory=time.monotonic)
    _woken: threading.Event = field(default_factory=threading.Event)
    _closed: threading.Event = field(default_factory=threading.Event)
    _thread: threading.Thread | None = None

    def start(self) -> None:
        self._thread = threading.Thread(target=self._serve, name="turnkeeper-dispatcher", daemon=True)
        self._thread.start()
        threading.Thread(target=self._watch, name="turnkeeper-dispatcher-watch", daemon=True).start()

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        self._closed.set()
        self._woken.set()
        if self._thread:
            self._thread.join(3)

    def scan_once(self) -> None:
        """Look for what no notification announces: deadlines, dead workers' turns and lost tickets."""
        self._announce()
        if not self.flags.draining:
            for run_id in dispatch.enforce_deadlines(self.database):
                log_failure(run_id, "DeadlineExceeded")
            self._unserved.note(self._slots)
            self._fail_orphans()
            self._give_up_on_hosts()
            self._take_over()
            self.on_scan(self._replace_lost())

    def dispatch_once(self) -> float:
        """Publish what is due. Returns how long there is surely nothing more to do, short of a wake-up."""
        if self.flags.draining:
            return SCAN_SECONDS
        outlook = self._outlook()
        if (next_timer := outlook.next_timer) == 0:
            dispatch.wake_due(self.database)
        self._call_hooks()
        if self._has_repos:
            grants.grant_due(self.database, self.me.queues, self.only)
        if next_timer == 0 or self._has_repos:
            outlook = self._outlook()
        waits = [SCAN_SECONDS, next_timer, outlook.next_gate, SLOT_SECONDS if outlook.has_gate_due else None]
        if outlook.arrivals != {} or outlook.has_gate_due or self.only or (outlook.has_limits and outlook.is_busy):
            waits.append(self._publish(outlook))
        else:
            self.flags.no_backlog = True
        return min(wait for wait in waits if wait is not None)

    def _outlook(self) -> dispatch.Outlook:
        with self.database.connect() as connection:
            return dispatch.outlook(connection, self.me.queues)

    def _publish(self, outlook: dispatch.Outlook) -> float:
        # With no limit and no backlog, dispatchers need not take turns: at worst, they overfill a window once.
        is_contested = outlook.has_gate_due or outlook.arrivals is None or not self.flags.no_backlog
        locked = outlook.has_limits or (is_contested and not self.only)
        with self.database.transaction() if locked else self.database.one_write() as connection:
            done = Pass(connection, self.me, self.only, self._room, locked=locked, has_limits=outlook.has_limits)
            done.run(outlook, lightest=self._favours_the_lightest)
        self.broker.publish(self._to_holders(done.tickets))
        self._favours_the_lightest ^= bool(done.tickets)
        self.flags.no_backlog = not done.crowded
        return min(done.look_again, _BACKLOG_SECONDS) if done.crowded else done.look_again

    def _to_holders(self, tickets: list[Ticket]) -> list[Ticket]:
        """A run with open sessions waits for the worker that has them, as long as that one takes turns."""
        if self.only or not any(ticket.holder for ticket in tickets):
            return tickets
        with self.database.connect() as connection:
            alive = {each.id for each in workers.alive(connection) if each.has_own_queue and not each.draining}
        return [it._replace(queue=queues.of_worker(it.holder)) if it.holder in alive else it for it in tickets]

    def _room(self, loads: list[dispatch.Load]) -> Counter[str]:
        room = Counter({queue: window(self._slots[queue]) for queue in self.me.queues})
        if self.only:  # Its broker is its own.
            room.subtract({queue: self.broker.size(queue) or 0 for queue in self.me.queues})
        else:
            for load in loads:
                room[load.queue] -= load.runs if load.status == Status.QUEUED else 0
        return room

    def _call_hooks(self) -> None:
        if self.hooks and any(self.hooks.values()):
            with self.database.transaction() as connection:
                calls = hooks.take_due(connection, self.me.queues)
            for call in calls:
                self.broker.call_hook(call)
            if calls:
                self.wake()  # There may be more.

    def _announce(self) -> None:
        lifetime = max(self.database.settings.lease_seconds, 4 * SCAN_SECONDS)
        me = self.me._replace(draining=self.flags.draining)
        if me != self.me or time.monotonic() - self._announced_at >= lifetime / 4:
            with self.database.transaction() as connection:
                if self._announced_at == float("-inf"):
                    backlog.reopen_for_new_code(connection, me.queues)
                    if self.hooks is not None:
                        hooks.register(connection, self.hooks)
                workers.announce(connection, me, lifetime)
                self._slots = workers.slots_by_queue(workers.alive(connection))
            self.me, self._announced_at = me, time.monotonic()

    @property
    def _has_repos(self) -> bool:
        return any(map(queues.host_of, self.me.queues))

    def _fail_orphans(self) -> None:
        patience = self.database.settings.orphan_seconds
        if (lately := self._unserved.served_within(patience)) is not None:
            for run_id in dispatch.fail_orphans(self.database, lately, patience, self.only):
                log_failure(run_id, "NoWorker")

    def _give_up_on_hosts(self) -> None:
        if not self._has_repos:
            return
        if self.only:
            grants.revoke_from_the_suspended(self.database, self.only, self.database.settings.lease_seconds)
        if (lately := self._unserved.served_within(self.database.settings.host_seconds)) is not None:
            with self.database.connect() as connection:
                pinned = hosts.pinned_queues(connection)
            for queue in pinned:
                if queue not in (*lately, *self._slots) and queues.anywhere(queue) in self.me.queues:
                    hosts.give_up_on(self.database, queue, self.only)

    def _take_over(self) -> None:
        with self.database.connect() as connection:
            suspects = dispatch.running(connection, older_than=self.locks.suspect_after)
        abandoned = self.locks.abandoned(suspects)
        if abandoned and self.locks.is_evicting:
            with self.database.connect() as connection:
                alive = dispatch.on_live_workers(connection)
            abandoned = [turn for turn in abandoned if turn[0] not in alive]
        for run_id, epoch in abandoned:
            if dispatch.take_over(self.database, run_id, epoch):
                self.metrics.count_takeover()
                message = "Run %s lost its worker, and goes on from its last stored call"
                log.warning(message, run_id, extra={"run_id": run_id})

    def _replace_lost(self) -> list[str]:
        """A queue is first in, first out: if it holds fewer tickets than were sent, the oldest are the missing ones."""
        sent: dict[str, list[tuple[Ticket, float]]] = defaultdict(list)
        with self.database.connect() as connection:
            unclaimed = [each for each in dispatch.unclaimed(connection, self.only) if each[0].queue in self.me.queues]
        for ticket, (_, age) in zip(self._to_holders([ticket for ticket, _ in unclaimed]), unclaimed, strict=True):
            sent[ticket.queue].append((ticket, age))
        missing, untouched = [], []
        for queue, waiting in sent.items():
            if waiting[0][1] >= self.missing_seconds and (size := self.broker.size(queue)) is not None:
                missing += [ticket.run_id for ticket, _ in waiting[: max(len(waiting) - size, 0)]]
                untouched += [queue] if size and queue in self.me.queues else []
        if missing:
            with self.database.one_write() as connection:
                tickets = dispatch.mark_replaced(connection, missing, self.missing_seconds)
            self.broker.publish(self._to_holders(tickets))
        return untouched

    def _serve(self) -> None:
        listener = notifications.Listener(self.database, notifications.WORK)
        scan_at = 0.0
        with listener.subscribed("", self.wake):
            while not self._closed.is_set():
                self._woken.clear()
                self._passed_at = time.monotonic()
                if time.monotonic() >= scan_at:
                    scan_at = time.monotonic() + SCAN_SECONDS
                    self._attempt(self.scan_once)
                    if self._announced_at > float("-inf"):
                        self._attempt(self.on_beat)
                quiet = self._attempt(self.dispatch_once)
                if not self.flags.no_backlog:
                    self._closed.wait(_REST_SECONDS)  # Lets the wake-ups of a backlog gather into one pass.
                self._woken.wait(min(SCAN_SECONDS if quiet is None else quiet, scan_at - time.monotonic()))
        listener.close()
        with suppress(TurnkeeperError):
            self._leave()

    def _watch(self) -> None:
        """A frozen database raises no error, and Redis has time-outs that come sooner."""
        while not self._closed.wait(SCAN_SECONDS):
            if time.monotonic() - self._passed_at > _STALLED_SECONDS:
                warn("Runs are delayed", f"The database at {self.database} does not answer: it is frozen or cut off.")

    def _leave(self) -> None:
        with self.database.transaction() as connection:
            workers.leave(connection, self.me.id)
            dead = workers.forget_the_dead(connection)
        for worker_id in (self.me.id, *dead):
            self.broker.drop(queues.of_worker(worker_id))

    @staticmethod
    def _attempt(job: Callable[[], float | None]) -> float | None:
        try:
            return job()
        except (LocksUnavailable, TurnkeeperError) as error:
            warn("Runs are delayed", error)
        except Exception:
            log.exception("The dispatcher failed, and will try again")
        return None
