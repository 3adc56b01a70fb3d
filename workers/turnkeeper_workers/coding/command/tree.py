"""The processes of a command. Only those that are provably its own are ever signalled."""

from __future__ import annotations

import signal
import time
from contextlib import suppress

import psutil

from turnkeeper import processes, spool
from turnkeeper.processes import Identity
from turnkeeper.spool import Spool


def below(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [each for each in process.children(recursive=True) if _is_alive(each)]
    return []


def strays(where: Spool, identity: Identity | None) -> list[psutil.Process]:
    """Without a supervisor: the process with the recorded identity, those that name the spool, and all below them."""
    found = [each for each in psutil.process_iter() if _names(each, where)]
    found += filter(None, [identity and processes.find(identity)])
    return list({each.pid: each for top in found for each in (top, *below(top))}.values())


def send(targets: list[psutil.Process], number: signal.Signals) -> None:
    for each in targets:
        # psutil checks that the pid has not been reused. A sandbox's own processes end with what is in them.
        with suppress(psutil.Error):
            if number == signal.SIGKILL or each.name() != "bwrap":
                each.send_signal(number)


def end_strays(where: Spool, identity: Identity | None, grace: float) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, *[signal.SIGKILL] * 3):
        if not (targets := strays(where, identity)):
            return
        send(targets, number)
        deadline = time.monotonic() + grace
        while any(map(_is_alive, targets)) and time.monotonic() < deadline:
            time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _names(process: psutil.Process, where: Spool) -> bool:
    with suppress(psutil.Error, OSError):
        return process.environ().get(spool.VARIABLE) == str(where.folder)
    return False
