"""What the fixture `turnkeeper_worker` gives."""

from __future__ import annotations

import contextvars
import threading
from concurrent.futures import Future

from turnkeeper.errors import InvalidInput
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet import dispatch
from turnkeeper_workers.steps.thread_pool import perform
from turnkeeper_workers.testing.stepper import Stepper

_IDLE_SECONDS = 0.01


class InlineWorker:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._agents: tuple[object, ...] = ()
        self._stepper: Stepper | None = None
        self._closed = threading.Event()
        self._working: Future[None] | None = None

    def run(self, *agents: object) -> None:
        """Take turns until every run has ended or waits. Without agents, it has those of the last call."""
        self._with(agents).run()

    def start(self, *agents: object) -> None:
        """Take turns in a thread until the test ends, for code under test that waits for a result or a stream."""
        stepper, self._working = self._with(agents), Future()

        def work() -> None:
            while not self._closed.is_set():
                if not stepper.step():
                    self._closed.wait(_IDLE_SECONDS)

        threading.Thread(
            target=contextvars.copy_context().run, args=(perform, self._working, work), daemon=True
        ).start()

    def pass_time(self) -> None:
        """Let the time come for which runs wait: each sleep, delay and retry, and each request's time-out."""
        dispatch.pass_time(self._database)

    def close(self) -> None:
        self._closed.set()
        if self._stepper:
            self._stepper.flags.drain(0)
            if self._working:
                self._working.result()
            self._stepper.close()

    def _with(self, agents: tuple[object, ...]) -> Stepper:
        if self._working:
            raise InvalidInput("This worker was started, and takes turns by itself. Wait for a run: run.result()")
        if agents and [*map(id, agents)] != [*map(id, self._agents)]:
            if self._stepper:
                self._stepper.close()
            self._agents, self._stepper = agents, Stepper(agents, self._database.settings, remember=True)
        if self._stepper is None:
            raise InvalidInput("The worker has no agents yet. Give them: turnkeeper_worker.run(agent)")
        return self._stepper
