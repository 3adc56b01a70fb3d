"""Attends one run at the terminal: works on it, shows its progress, and turns Ctrl-C into a suspension."""

from __future__ import annotations

import signal
import time
from contextlib import suppress

from turnkeeper import Run, Status, StoreUnavailable
from turnkeeper_ops.cli import output
from turnkeeper_workers.worker.running import working_in_background
from turnkeeper_workers.worker.service import Service

_LOOK_SECONDS = 0.1
_UNSHOWN = ("run.created", "turn.finished", "run.completed", "run.failed", "run.cancelled", "run.blocked")


class Foreground:
    def __init__(self, run: Run, service: Service, cancel_on_exit: bool) -> None:
        self._run = run
        self._service = service
        self._cancel_on_exit = cancel_on_exit
        self._signals: list[int] = []
        self._seq = max((event.seq for event in run.events()), default=0) if run.turns else 0

    def attend(self) -> int | None:
        """Returns the signal that ended it, if one did."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN or number == signal.SIGINT:
                signal.signal(number, self._on_signal)
        output.say(f"Run {self._run.id} ({self._run.name})")
        self._service.only = self._run.id
        with working_in_background(self._service) as worker:
            while worker.is_alive() and not (self._signals or self._settled()):
                self._look()
            if self._signals:
                self._leave()
        self._look()
        return self._signals[0] if self._signals else None

    def _settled(self) -> bool:
        return self._run.status.ended or self._run.status == Status.BLOCKED

    def _look(self) -> None:
        try:
            self._run.wait(_LOOK_SECONDS)
            for event in self._run.events(after=self._seq):
                self._seq = event.seq
                if event.type not in _UNSHOWN:
                    output.say(output.describe(event))
        except StoreUnavailable:
            time.sleep(_LOOK_SECONDS)

    def _leave(self) -> None:
        if self._cancel_on_exit:
            self._run.cancel()
        with suppress(OSError):  # The terminal may be gone.
            waiting = "Cancelling." if self._cancel_on_exit else "Suspending after this turn."
            output.say(f"{waiting} Press Ctrl-C again to stop its calls now.")

    def _on_signal(self, number: int, _frame: object) -> None:
        self._service.pulse.drain(0 if self._signals else self._service.settings.shutdown_seconds)
        self._signals.append(number)
