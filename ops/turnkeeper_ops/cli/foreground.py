"""Attends one run at the terminal: works on it, shows its progress, and turns Ctrl-C into a suspension."""

from __future__ import annotations

import signal
import sys
import time
from contextlib import suppress

from turnkeeper import Event, Run, Status, StoreUnavailable, kinds, queues
from turnkeeper.store.coding import jobs
from turnkeeper.store.fleet import workers
from turnkeeper.store.run.filters import Only
from turnkeeper.store.waits.requests import BLOCKING
from turnkeeper_ops.cli import output
from turnkeeper_ops.cli.terminal_prompts import ask
from turnkeeper_ops.cli.watching import JobWatcher
from turnkeeper_workers.worker.running import working_in_background
from turnkeeper_workers.worker.service import Service

_LOOK_SECONDS = 0.1
_UNSHOWN = (
    "run.created",
    "turn.finished",
    "run.completed",
    "run.failed",
    "run.cancelled",
    "run.blocked",
    "request.opened",
    "message.received",
)


class Foreground:
    def __init__(self, run: Run, service: Service, cancel_on_exit: bool) -> None:
        self._run = run
        self._service = service
        self._cancel_on_exit = cancel_on_exit
        self._signals: list[int] = []
        self._mid_line = False
        self._seq = max((event.seq for event in run.events()), default=0) if run.turns or run.children else 0
        self._jobs = JobWatcher(run._client, run.id) if kinds.of(run).has_jobs else None

    def attend(self) -> int | None:
        """Returns the signal that ended it, if one did."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN or number == signal.SIGINT:
                signal.signal(number, self._on_signal)
        output.say(f"Run {self._run.id} ({self._run.name})")
        if self._run.thread and self._run.reason:
            output.say(self._run.reason)
        self._service.only = Only(frozenset([self._run.id]))
        self._warn_of_other_workers()
        with working_in_background(self._service) as worker:
            while worker.is_alive() and not (self._signals or self._run.status.ended) and self._can_go_on():
                self._look()
            if self._signals:
                self._leave()
        self._look()
        return self._signals[0] if self._signals else None

    def _warn_of_other_workers(self) -> None:
        with self._service.database.connect() as connection:
            served = workers.slots_by_queue(workers.alive(connection))
        if kinds.of(self._run).runs_user_code and queues.of_agent(self._run.name) in served:
            output.say(
                f"Another worker has this {self._run.kind} too. It may take turns of this run, with its own code."
            )

    def _can_go_on(self) -> bool:
        """Ask at the terminal if the run waits for a person. Without a terminal, or if it is blocked, it cannot."""
        asked = [each for each in self._run.waiting_for if each.needs_a_person]
        if not (self._run.status == Status.BLOCKED or (self._run.status == Status.WAITING and asked)):
            return True
        if not asked or asked[0].kind in BLOCKING or not sys.stdin.isatty():
            return bool(self._jobs) and self._has_work_left()
        ask(self._run, asked[0], lambda: bool(self._signals))
        self._run.refresh()
        return True

    def _has_work_left(self) -> bool:
        """A plan's other jobs go on while one waits for a person."""
        with self._service.database.connect() as connection:
            is_moving = jobs.is_moving(connection, self._run.id)
        if is_moving:
            time.sleep(_LOOK_SECONDS * (self._run.status == Status.BLOCKED))
        return is_moving

    def _look(self) -> None:
        try:
            self._run.wait(_LOOK_SECONDS)
            for event in self._run.events(after=self._seq):
                self._seq = event.seq
                self._show(event)
            for line in self._jobs.lines() if self._jobs else ():
                output.say(line)
        except StoreUnavailable:
            time.sleep(_LOOK_SECONDS)

    def _show(self, event: Event) -> None:
        if self._jobs and event.type == "child.started":
            self._jobs.add(event)
        elif self._jobs:
            return
        elif event.type == "text.delta":
            print(output.inert(event.data["text"]), end="", file=sys.stderr, flush=True)
            self._mid_line = True
        elif event.type not in _UNSHOWN:
            output.say("\n" * self._mid_line + output.describe(event))
            self._mid_line = False

    def _leave(self) -> None:
        if self._cancel_on_exit:
            self._run.cancel()
        with suppress(OSError):  # The terminal may be gone.
            waiting = "Cancelling." if self._cancel_on_exit else "Suspending after this turn."
            output.say(f"{waiting} Press Ctrl-C again to stop its calls now.")
            if self._jobs and not self._cancel_on_exit:
                output.say(f"Its commands go on. To end them: turnkeeper cancel {self._run.id}")
        while self._cancels_a_plan and len(self._signals) < 2 and not self._run.status.ended:
            self._look()

    @property
    def _cancels_a_plan(self) -> bool:
        """Its processes and workspaces are cleared away by further turns."""
        return bool(self._jobs and self._cancel_on_exit)

    def _on_signal(self, number: int, _frame: object) -> None:
        if self._signals or not self._cancels_a_plan:
            self._service.flags.drain(0 if self._signals else self._service.settings.shutdown_seconds)
        self._signals.append(number)
