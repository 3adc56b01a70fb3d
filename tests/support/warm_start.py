"""Starts a Python program without the seconds that its imports take, by forking a server that has done them.

The fork is a process like any other, with its own session, arguments, environment, folder and standard streams.
"""

import atexit
import functools
import inspect
import json
import os
import select
import socket
import subprocess
import sys
import threading
from pathlib import Path


class Fork(subprocess.Popen):
    """Runs a Python script, and needs `env` and `cwd`. The server is its parent and reports its exit."""

    def _execute_child(self, *arguments):
        given = inspect.signature(super()._execute_child).bind(*arguments).arguments
        self._line, theirs = socket.socketpair()
        self._reading = threading.Lock()
        ends = [given[name] for name in ("p2cread", "c2pwrite", "errwrite")]
        with theirs:
            streams = [number if end == -1 else end for number, end in enumerate(ends)]
            socket.send_fds(_server().orders, [b"!"], [theirs.fileno(), *streams])
        self._close_pipe_fds(*(given[name] for name in _PIPES))
        self.pid = self._read_number()
        order = {"args": list(map(str, self.args)), "cwd": str(given["cwd"]), "env": given["env"]}
        self._line.sendall(json.dumps(order, default=os.fspath).encode() + b"\n")

    def poll(self):
        return self._exit_code(0)

    def wait(self, timeout=None):
        if self._exit_code(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def _exit_code(self, timeout):
        if self.returncode is None:
            waiting = select.poll()
            waiting.register(self._line, select.POLLIN)
            if waiting.poll(None if timeout is None else max(0, timeout) * 1000):
                with self._reading:
                    if self.returncode is None:
                        self.returncode = self._read_number()
        return self.returncode

    def _read_number(self):
        number = self._line.recv(11, socket.MSG_WAITALL)
        assert number, "The fork server has died."
        return int(number)

    def __del__(self):
        self._line.close()


def can_fork(environment):
    """An interpreter reads some variables only as it starts."""
    return _for_the_interpreter(environment) == _SERVERS_ENVIRONMENT


def _for_the_interpreter(environment):
    names = (name for name in environment if name.startswith(("PYTHON", "LANG", "LC_", "LD_", "TZ")))
    return {name: environment[name] for name in names if name != "PYTHONPATH"}


_PIPES = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
_SERVERS_ENVIRONMENT = _for_the_interpreter(os.environ)


class Server:
    """It ends when this process does, and takes the forks that are left with it."""

    def __init__(self):
        self.orders, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py"), str(theirs.fileno())]
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            options = {"env": _SERVERS_ENVIRONMENT, "pass_fds": [theirs.fileno()], "start_new_session": True}
            self.popen = subprocess.Popen(command, **streams, **options)
        assert self.orders.recv(1), self.popen.communicate()[1].decode()
        atexit.register(self.close)

    def close(self):
        self.orders.close()
        self.popen.wait()


_server = functools.cache(Server)
