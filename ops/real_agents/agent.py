"""One process of a CLI, started and read by its preset."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from turnkeeper_workers.coding.command.presets import PRESETS
from turnkeeper_workers.coding.command.presets.protocol import Report, Task

PATIENCE = 120


class Agent:
    def __init__(self, preset: str, task: Task, folder: Path, environment: dict[str, str], wrapper: Sequence[str]):
        self.reader = PRESETS[preset]()
        self.report = self.reader.report
        self.invocation = self.reader.invoke(task)
        self.lines: list[tuple[bool, str]] = []
        """Each line of output, after whether it came on standard error."""
        self.log = ""
        self.text_when_finished: str | None = None
        self._changed = threading.Condition()
        self.process = subprocess.Popen(
            [*wrapper, *self.invocation.argv],
            cwd=folder,
            env=environment | self.invocation.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._write(self.invocation.stdin)
        if self.invocation.interrupt is None:
            self._close_input()
        pipes = [(self.process.stdout, False), (self.process.stderr, True)]
        self._followers = [threading.Thread(target=self._follow, args=pipe, daemon=True) for pipe in pipes]
        for follower in self._followers:
            follower.start()

    def interrupt(self) -> None:
        if self.invocation.interrupt:
            self._write(self.invocation.interrupt)
        else:
            os.killpg(self.process.pid, signal.SIGINT)

    def wait_until(self, condition: Callable[[], object]) -> None:
        with self._changed:
            assert self._changed.wait_for(condition, PATIENCE), self.log

    def wait(self) -> Report:
        self.process.wait(PATIENCE)
        for follower in self._followers:
            follower.join(PATIENCE)
        return self.report

    def kill(self) -> None:
        if self.process.poll() is None:
            root = psutil.Process(self.process.pid)
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.wait()

    def _write(self, text: str) -> None:
        with suppress(BrokenPipeError):
            self.process.stdin.write(text)
            self.process.stdin.flush()

    def _close_input(self) -> None:
        with suppress(BrokenPipeError):
            self.process.stdin.close()

    def _follow(self, pipe: IO[str], stderr: bool) -> None:
        for line in map(str.rstrip, pipe):
            with self._changed:
                self.lines.append((stderr, line))
                if shown := self.reader.read(line, stderr=stderr):
                    self.log += f"{shown}\n"
                    print(shown)
                if self.report.finished and self.text_when_finished is None:
                    self.text_when_finished = self.report.text
                    self._close_input()
                self._changed.notify_all()
