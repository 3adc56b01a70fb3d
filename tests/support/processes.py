"""Local processes in the shape of the containers that pytest-celery's nodes wrap."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from support.waiting import until

BIN = Path(os.environ.get("PROGRAMS") or Path(sys.executable).parent)
ROOT = Path(__file__).parents[2]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Process:
    def __init__(self, command, log, launch=subprocess.Popen, **options):
        self.command, self.log, self.options = [str(word) for word in command], log, options
        self.name = self.id = log.stem
        self._launch = launch
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.popen = self._launch(self.command, start_new_session=True, **streams | self.options)

    @property
    def status(self):
        return "running" if self.popen.poll() is None else "exited"

    def ready(self):
        return self.status == "running"

    def logs(self):
        return self.log.read_text(errors="replace")

    def kill(self, signal="SIGKILL"):
        """SIGKILL and SIGSTOP reach the whole group, as they would a container's. Others reach the main process."""
        number = _SIGNALS[signal]
        (os.killpg if signal in ("SIGKILL", "SIGSTOP", "SIGCONT") else os.kill)(self.popen.pid, number)
        if signal == "SIGKILL":
            self.wait()
        elif signal == "SIGSTOP":  # Its other threads run on until the one that takes the signal is scheduled.
            until(self._stands_still, f"{self.name} to stop")

    def _stands_still(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            threads = (psutil.Process(each.id) for each in psutil.Process(self.popen.pid).threads())
            return all(each.status() in _STILL for each in threads)
        return self.status != "running"

    def wait(self):
        return self.popen.wait(60)

    def reload(self):
        self.popen.poll()

    def teardown(self):
        if self.status == "running":
            with contextlib.suppress(ProcessLookupError):
                self.kill()


_SIGNALS = signal.Signals
# A thread whose vfork child was stopped with it stays in the kernel, and would stop on its way out.
_STILL = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE, psutil.STATUS_DISK_SLEEP)
