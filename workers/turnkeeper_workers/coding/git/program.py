"""Runs git."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from turnkeeper.redaction import excerpt

_TIMEOUT_SECONDS, _GRACE_SECONDS = 1800, 2
_QUIET = ("core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
_ENVIRONMENT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_DEFAULT_REF_FORMAT": "files",
}


class GitError(Exception):
    pass


class RemoteError(GitError):
    """A fetch or a push has failed, which may pass."""

    retry_after: float | None = None


class CutShort(GitError):
    """A command was ended, since its job is being stopped."""


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)
    options: Sequence[str] = ()
    wrap: Callable[[list[str]], list[str]] = list
    """Puts a command line into a sandbox."""
    locks: Sequence[int] = ()
    """Up to two. They stay held while git runs, so a turn that follows a crash waits for what the last one left."""
    hooks: bool = False
    is_unwanted: Callable[[], bool] | None = None
    """Asked now and then while a command runs. If so, that is ended."""

    def __call__(self, *words: str | Path, input: str = "", ok: Sequence[int] = (0,)) -> str:
        return os.fsdecode(self.run(*words, input=input, ok=ok)[1]).removesuffix("\n")

    def says(self, *words: str | Path) -> bool:
        return self.run(*words, ok=range(256))[0] == 0

    def items(self, *words: str | Path, ok: Sequence[int] = (0,)) -> list[str]:
        """For output with -z."""
        return self(*words, ok=ok).split("\0")[:-1]

    def with_env(self, **variables: str) -> Git:
        return replace(self, env={**self.env, **variables})

    def run(self, *words: str | Path, input: str = "", ok: Sequence[int] = (0,)) -> tuple[int, bytes]:
        status, output, errors = self.execute(self.argv(*words), input)
        if status not in ok:
            kind = RemoteError if words[0] in ("fetch", "push", "ls-remote", "lfs") else GitError
            said = " ".join(os.fsdecode(errors + output[:1000]).split())
            raise kind(f"git {words[0]} failed: {excerpt(said, 1000)}")
        return status, output

    def argv(self, *words: str | Path) -> list[str]:
        settings = [
            word for setting in (*_QUIET, *["core.hooksPath=/dev/null"] * (not self.hooks)) for word in ("-c", setting)
        ]
        return ["git", *settings, *self.options, *map(str, words)]

    def execute(self, argv: list[str], input: str = "") -> tuple[int, bytes, bytes]:
        # In a session of its own and with no pipes, git finishes what it is writing when the worker is killed.
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            stdin.write(os.fsencode(input))
            stdin.seek(0)
            streams = [file.fileno() for file in (stdin, out, errors)]
            # A shell holds the locks as its own streams. Git has none, so a daemon that it spawns cannot keep one.
            holder = '"$@" </dev/fd/{} >/dev/fd/{} 2>/dev/fd/{}; exit'.format(*streams)
            given = [*self.locks, subprocess.DEVNULL, subprocess.DEVNULL] if self.locks else streams
            try:
                process = subprocess.Popen(
                    ["/bin/sh", "-c", holder, "sh"] * bool(self.locks) + self.wrap(argv),
                    cwd=self.folder,
                    env={**self.env, **_ENVIRONMENT, **({} if self.hooks else {"LC_ALL": "C"})},
                    stdin=given[0],
                    stdout=given[1],
                    stderr=given[2],
                    pass_fds=streams if self.locks else (),
                    start_new_session=True,
                )
            except OSError as error:
                raise GitError(f"Cannot run {argv[0]} in {self.folder}: {error}") from None
            status = _wait(process, self.is_unwanted)
            out.seek(0)
            errors.seek(0)
            return status, out.read(), errors.read()


def _wait(process: subprocess.Popen[bytes], is_unwanted: Callable[[], bool] | None) -> int:
    # `wait` with a time-out would poll, and a job waits for git dozens of times.
    timer = threading.Timer(_TIMEOUT_SECONDS, os.killpg, [process.pid, signal.SIGTERM])
    timer.daemon = True
    timer.start()
    try:
        while is_unwanted:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_GRACE_SECONDS)
            if is_unwanted():
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                raise CutShort("Its git command was ended")
        return process.wait()
    finally:
        timer.cancel()
