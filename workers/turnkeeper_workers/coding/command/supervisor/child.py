"""The command's own process. It exists, and so has an identity, before it may do anything."""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from typing import NoReturn


class Child:
    def __init__(self, argv: list[str], folder: str, env: dict[str, str]) -> None:
        (gate, self._gate), (stdin, self.stdin) = os.pipe(), os.pipe()
        (self.stdout, stdout), (self.stderr, stderr) = os.pipe(), os.pipe()
        self.code: int | None = None
        """As in `subprocess`: negative for a signal."""
        self.pid = os.fork()
        if self.pid == 0:
            _become(argv, folder, env, (stdin, stdout, stderr, gate))
        for descriptor in (gate, stdin, stdout, stderr):
            os.close(descriptor)
        for descriptor in (self.stdin, self.stdout, self.stderr):
            os.set_blocking(descriptor, False)

    def release(self) -> None:
        with suppress(BrokenPipeError):
            os.write(self._gate, b"!")

    def reap(self) -> bool:
        """Collect the command and the orphans that were handed to this process. Returns whether any is left."""
        try:
            while (found := os.waitpid(-1, os.WNOHANG))[0]:
                if found[0] == self.pid:
                    self.code = os.waitstatus_to_exitcode(found[1])
        except ChildProcessError:
            return False
        return True


def _become(argv: list[str], folder: str, env: dict[str, str], descriptors: tuple[int, ...]) -> NoReturn:
    try:
        os.setsid()
        for number, descriptor in enumerate(descriptors):
            os.dup2(descriptor, number)
        os.closerange(4, 2**20)
        # What a shell or Python had ignored would stay ignored, and the command could not be interrupted.
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(each, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        if os.read(3, 1):
            os.close(3)
            os.chdir(folder)
            os.execvpe(argv[0], argv, env)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
    finally:
        os._exit(127)
