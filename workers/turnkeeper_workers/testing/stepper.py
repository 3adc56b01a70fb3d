"""The engine and the dispatcher with no Celery around them, moved by hand. For tests."""

from __future__ import annotations

import secrets
from collections import deque
from collections.abc import Iterable
from functools import partial

from turnkeeper.settings import Settings
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet import workers
from turnkeeper.store.fleet.hooks import HookCall
from turnkeeper.store.turn import turns
from turnkeeper.store.turn.claims import Ticket
from turnkeeper_workers.engine.dispatcher import Dispatcher
from turnkeeper_workers.engine.engine import Engine
from turnkeeper_workers.engine.lease import Leases
from turnkeeper_workers.engine.locks import open_locks
from turnkeeper_workers.engine.shared_flags import SharedFlags
from turnkeeper_workers.kinds.config import by_name
from turnkeeper_workers.kinds.runner import UserCode
from turnkeeper_workers.steps.recording import Recording
from turnkeeper_workers.worker.catalog import Catalog


class Tickets(deque[Ticket]):
    def __init__(self) -> None:
        super().__init__()
        self.hook_calls: list[HookCall] = []

    def call_hook(self, call: HookCall) -> None:
        self.hook_calls.append(call)

    def publish(self, tickets: list[Ticket]) -> None:
        self.extend(tickets)

    def drop(self, queue: str) -> None:
        """No ticket is sent to a worker's own queue here."""

    def size(self, queue: str) -> int:
        return sum(ticket.queue == queue for ticket in self)


class Stepper:
    """Unless it is to `remember`, it keeps nothing of a run in memory between turns."""

    def __init__(
        self,
        agents: Iterable[object],
        settings: Settings,
        *,
        repos: Iterable[str] = (),
        slots: int = 16,
        remember: bool = False,
        recording: Recording | None = None,
    ) -> None:
        self.catalog, locks = Catalog(settings, by_name(agents), repos=repos), open_locks(settings)
        subjects = {queue: self.catalog.subjects(queue) for queue in self.catalog.queues}
        me = workers.Worker(f"stepper:{secrets.token_hex(3)}", self.catalog.queues, slots, subjects)
        hooks = self.catalog.hooks_by_queue(me.queues)
        self.database, self.flags, self.tickets = Database(settings), SharedFlags(), Tickets()
        self.dispatcher = Dispatcher(me, self.database, locks, self.tickets, self.flags, hooks=hooks, missing_seconds=0)
        sessions = partial(turns.sessions, self.database) if remember else None
        self.user_code = UserCode(self.catalog.agents, settings, sessions, recording=recording)
        self.engine = Engine(
            worker=me.id,
            version=settings.code_version or "unknown",
            runners=self.catalog.runners(self.user_code),
            database=self.database,
            leases=Leases(self.database, locks, self.flags),
            flags=self.flags,
            isolation=None,
            broker=self.tickets,
            wake_dispatcher=lambda: None,
        )
        self.engine.leases.start()

    def dispatch(self) -> None:
        self.dispatcher.scan_once()
        while self.dispatcher.dispatch_once() == 0:
            pass

    def step(self) -> str | None:
        """Take the next turn that is due, if there is one."""
        self.dispatch()
        return self.engine.take_turn(self.tickets.popleft()) if self.tickets else None

    def run(self) -> None:
        """Take turns until none is due."""
        while self.step():
            pass

    def close(self) -> None:
        self.engine.close()
        self.database.close()
