"""Runs a turn that may be killing workers in a process of its own, where only it can be to blame."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from turnkeeper_workers.engine.outcomes import Block, Crashed, Interrupted, Outcome
from turnkeeper_workers.engine.shared_flags import SharedFlags
from turnkeeper_workers.engine.turn import Turn

DEATHS_BEFORE_ISOLATION = 2
LOADED, DONE = b"L", b"D"
"""What the subprocess writes to its report pipe."""
_DEATHS_BEFORE_BLOCKING = 6
_AT_ONCE = 8
_POLL_SECONDS = 0.2


class Isolation:
    """`recipe` tells the subprocess how to load this worker's agents."""

    def __init__(self, flags: SharedFlags, recipe: Mapping[str, Any]) -> None:
        self._flags = flags
        self._recipe = recipe
        # Every turn of a worker that died twice comes here, and each subprocess is a whole interpreter.
        self._places = threading.Semaphore(_AT_ONCE)

    def step(self, turn: Turn) -> Outcome | None:
        """None means that the subprocess has committed the turn."""
        if turn.run.deaths >= _DEATHS_BEFORE_BLOCKING:
            return Block(
                f"Workers died {turn.run.deaths} times during this turn, even in a subprocess. It may be taking "
                f"their whole machine down, as by using all its memory. To try again: turnkeeper resume {turn.run.id}"
            )
        while not self._places.acquire(timeout=_POLL_SECONDS):
            if turn.lease.stopped or self._flags.draining:
                return Interrupted()
        try:
            status, report = self._spawn(turn)
        finally:
            self._places.release()
        if DONE in report:
            return None
        turn.catch_up()
        if self._flags.draining:
            return Interrupted()
        if LOADED not in report:
            return Block(
                "Workers died twice during this turn, and a subprocess could not load the agent to try it alone "
                "(the worker's log says why). Call create_app or install when a module is imported, "
                f"then: turnkeeper resume {turn.run.id}"
            )
        return Crashed(f"exit code {status}" if status >= 0 else signal.strsignal(-status) or f"signal {-status}")

    def _spawn(self, turn: Turn) -> tuple[int, bytes]:
        reader, writer = os.pipe()
        order = {**self._recipe, "run_id": turn.run.id, "epoch": turn.run.epoch, "name": turn.run.name, "fd": writer}
        command = [sys.executable, "-m", "turnkeeper_workers.worker.isolated_turn"]
        with os.fdopen(reader, "rb") as report:
            try:
                child = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[writer], start_new_session=True)
            finally:
                os.close(writer)
            with child:
                # Standard input stays open as a lifeline: the subprocess exits when this process is gone.
                self._tell(child, json.dumps(order))
                status = self._wait(child)
            os.set_blocking(reader, False)  # Something that a tool forked may still hold the pipe.
            return status, report.read() or b""

    def _wait(self, child: subprocess.Popen[bytes]) -> int:
        told = False
        while True:
            with suppress(subprocess.TimeoutExpired):
                return child.wait(_POLL_SECONDS)
            if self._flags.overdue:
                child.kill()
            elif self._flags.draining and not told:
                told = True
                self._tell(child, "drain")

    @staticmethod
    def _tell(child: subprocess.Popen[bytes], line: str) -> None:
        assert child.stdin
        data = f"{line}\n".encode()
        with suppress(BrokenPipeError):
            while data:
                data = data[os.write(child.stdin.fileno(), data) :]
