"""Watches a command from its release to the end of its whole tree."""

from __future__ import annotations

import ctypes
import json
import os
import selectors
import signal
import time
from collections.abc import Iterator
from typing import Any

import psutil

from turnkeeper import processes, spool
from turnkeeper.spool import Spool
from turnkeeper_workers.coding.command import tree
from turnkeeper_workers.coding.command.supervisor.child import Child
from turnkeeper_workers.coding.command.supervisor.output import Output

_TICK_SECONDS = 0.05
_UNRELEASED_SECONDS = 600
_HELD_OFF_GRACES = 24
_PR_SET_CHILD_SUBREAPER = 36


def supervise(where: Spool) -> None:
    order = json.loads(where.order.read_text())
    if psutil.LINUX:
        # Whatever the command leaves behind is then handed to this process, however it has detached itself.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = Child(order["argv"], order["folder"], os.environ | order["env"])
    os.environ.update(order["secrets"])
    watch = Watch(where, order, child)
    spool.put(where.identity, processes.identify(order["host"], child.pid))
    os.dup2(2, 1)  # The worker waits for standard output to close.
    spool.put(where.exit, watch.run())


class Watch:
    def __init__(self, where: Spool, order: dict[str, Any], child: Child) -> None:
        self._where, self._order, self._child = where, order, child
        self._output = Output(where.log, order["preset"])
        self._unsent = order["stdin"].encode(errors="replace")
        self._pipes = selectors.DefaultSelector()
        self._pipes.register(child.stdout, selectors.EVENT_READ)
        self._pipes.register(child.stderr, selectors.EVENT_READ)
        self._listens = True
        self._signalled = False
        self._waited = 0.0
        """For a person."""
        self._heard_at = time.monotonic()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "_signalled", True))

    def run(self) -> dict[str, Any]:
        if not self._await_release():
            self._end_the_tree([signal.SIGKILL])
            return {"ending": "unstarted"}
        began = self._heard_at = time.monotonic()
        self._child.release()
        ending = self._await_ending(began)
        if ending not in ("exited", "lingered") and self._order["interrupt"] and self._listens:
            self._unsent += self._order["interrupt"].encode()
            any(self._child.code is not None for _ in self._ticks(self._order["grace"]))
        self._end_the_tree([signal.SIGINT] * (self._child.code is None) + [signal.SIGTERM] + [signal.SIGKILL] * 10)
        for _ in self._ticks(1):  # Only a process that could not be killed still has the pipes.
            if not self._pipes.get_map():
                break
        seconds = time.monotonic() - began - self._waited
        return {"ending": ending, "code": self._child.code, "seconds": seconds, **self._output.close()}

    def _await_release(self) -> bool:
        began = time.monotonic()
        while not (self._signalled or self._where.stop.exists()) and self._where.order.exists():
            if self._where.go.exists():
                return True
            if (waited := time.monotonic() - began) > _UNRELEASED_SECONDS:
                break
            time.sleep(min(0.002 + waited / 10, _TICK_SECONDS))
        return False

    def _await_ending(self, began: float) -> str:
        order, finished_at, last = self._order, None, began
        for now in self._ticks(float("inf")):
            if self._where.open_questions:
                self._waited, self._heard_at = self._waited + now - last, now
            last = now
            if self._child.code is not None:
                return "exited"
            if self._output.is_finished:
                if now - (finished_at := finished_at or now) >= order["grace"]:
                    return "lingered"
            elif self._signalled:
                return "signalled"
            elif self._where.stop.exists() or not self._where.order.exists():
                return "stopped"
            elif now - began - self._waited >= order["timeout"]:
                return "timeout"
            elif order["stall"] and now - self._heard_at >= order["stall"]:
                return "stalled"
            elif self._output.is_held_off and now - self._heard_at >= _HELD_OFF_GRACES * order["grace"]:
                return "held_off"
        raise AssertionError

    def _end_the_tree(self, signals: list[signal.Signals]) -> None:
        for number in signals:
            if not self._child.reap() and psutil.LINUX:
                return
            tree.send(tree.below(psutil.Process()) if psutil.LINUX else self._group(), number)
            for _ in self._ticks(0.2 if number == signal.SIGKILL else self._order["grace"]):
                # A shell's background jobs ignore SIGINT, so once the command has gone they are not waited for.
                if not self._child.reap() or (number == signal.SIGINT and self._child.code is not None):
                    break

    def _group(self) -> list[psutil.Process]:
        return tree.below(psutil.Process()) + tree.strays(self._where, None)

    def _ticks(self, seconds: float) -> Iterator[float]:
        """Keep the pipes moving for this long."""
        began = idle_since = time.monotonic()
        while (now := time.monotonic()) - began < seconds:
            self._child.reap()
            yield now
            self._feed()
            # Closed pipes mean that the exit is near, as a rule.
            patience = _TICK_SECONDS if self._pipes.get_map() else min(0.001 + now - idle_since, _TICK_SECONDS)
            for key, _ in self._pipes.select(0.001 if self._unsent else patience):
                idle_since = time.monotonic()
                if data := os.read(key.fd, 65536):
                    self._heard_at = idle_since
                    self._output.add(data, stderr=key.fd == self._child.stderr)
                else:
                    self._pipes.unregister(key.fd)

    def _feed(self) -> None:
        try:
            while self._unsent:
                self._unsent = self._unsent[os.write(self._child.stdin, self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = b""
        if self._listens and (self._output.is_finished or not self._order["interrupt"]):
            self._listens = False
            os.close(self._child.stdin)
