"""Imports what Turnkeeper's programs import, once, and then forks one program for each order. See `warm_start.py`."""

import atexit
import contextlib
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
from pathlib import Path

# Nothing here may start a thread, or keep anything of the environment or of the process, when it is imported.
PRELOADED = """
    alembic.command alembic.config filelock psycopg redis yaml
    sqlalchemy.dialects.postgresql.psycopg sqlalchemy.dialects.sqlite.pysqlite sqlite3
    celery.app.amqp celery.app.control celery.app.events celery.app.log celery.apps.worker celery.backends.redis
    celery.bin.celery celery.concurrency.prefork celery.concurrency.thread celery.events.dispatcher
    celery.fixups.django celery.loaders.app celery.worker.autoscale celery.worker.components celery.worker.consumer
    celery.worker.strategy kombu.transport.redis
    anyio._backends._asyncio genai_prices.data
    pydantic_ai.models.function pydantic_ai.models.openai pydantic_ai.models.test
    turnkeeper_ops.cli.commands turnkeeper_ops.cli.foreground turnkeeper_workers.worker.running
"""


def preload():
    gc.disable()
    for name in PRELOADED.split():
        importlib.import_module(name)
    sys.modules["pydantic_ai"].ModelMessagesTypeAdapter.rebuild()  # It would be built in each worker's first turn.
    assert threading.active_count() == 1, "An import started a thread, which a fork would lose."
    gc.freeze()
    gc.enable()


def serve(orders):
    """Returns only in a fork, with its order and its standard streams."""
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake.fileno())
    orders.sendall(b"!")
    lines = {}
    while True:
        if woken in select.select([orders, woken], [], [])[0]:
            woken.recv(4096)
            report_exits(lines)
            continue
        message, descriptors, *_ = socket.recv_fds(orders, 1, 4)
        if not message:  # The tests are over, or were killed.
            for pid in lines:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
            os._exit(0)
        line, streams = socket.socket(fileno=descriptors[0]), descriptors[1:]
        if (pid := os.fork()) == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.setsid()
            # The fork gives its own id, so that nobody can signal its group before there is one.
            line.sendall(b"%11d" % os.getpid())
            with line.makefile("rb") as reader:
                order = json.loads(reader.readline())
            for each in (orders, woken, wake, line, *lines.values()):
                each.close()
            return order, streams
        lines[pid] = line
        for each in streams:
            os.close(each)


def report_exits(lines):
    while lines and (ended := os.waitpid(-1, os.WNOHANG))[0]:
        with lines.pop(ended[0]) as line, contextlib.suppress(ConnectionError):
            line.sendall(b"%11d" % os.waitstatus_to_exitcode(ended[1]))


def become(order, streams):
    """Set up what an interpreter would have, had it been started with this order."""
    os.chdir(order["cwd"])
    os.environ.clear()
    os.environ.update(order["env"])
    tempfile.tempdir = None
    for number, (name, given) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
        os.dup2(given, number)
        os.close(given)
        # The objects stay, since libraries hold on to them. The server's were pipes, so none of them will seek.
        stream = getattr(sys, name)
        stream.reconfigure(line_buffering=stream.line_buffering or (stream.isatty() and not stream.write_through))
    sys.argv[:] = order["args"]
    search = [str(Path(each).absolute()) for each in order["env"].get("PYTHONPATH", "").split(os.pathsep) if each]
    sys.path[:0] = [str(Path(sys.argv[0]).parent), *search]
    importlib.invalidate_caches()


def leave(status):
    """Runs after the threads and the other exit handlers. Going on to take the modules apart would copy every page."""
    if status:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status[0])


def main():
    status = []
    atexit.register(leave, status)
    preload()
    become(*serve(socket.socket(fileno=int(sys.argv[1]))))
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
        status.append(0)
    except SystemExit as end:
        if isinstance(end.code, int | None):
            status.append(end.code or 0)
        raise


if __name__ == "__main__":
    main()
