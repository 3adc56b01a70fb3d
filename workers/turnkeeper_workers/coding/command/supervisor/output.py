"""Turns what a command prints into its log, its answer and, for a coding agent, its report."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from turnkeeper.redaction import redact, redact_answer
from turnkeeper_workers.coding.command.supervisor.log import Log, Tail

if TYPE_CHECKING:
    from turnkeeper_workers.coding.command.presets.protocol import Preset

_ANSWER_CHARACTERS = 2**20
_LONGEST_LINE = 2**20
_LONGEST_RECORD = 32 * 2**20


class Output:
    def __init__(self, path: Path, preset: str | None) -> None:
        self._log = Log(path)
        self._preset: Preset | None = None
        if preset:
            from turnkeeper_workers.coding.command.presets import PRESETS

            self._preset = PRESETS[preset]()
        self._longest = _LONGEST_RECORD if preset else _LONGEST_LINE
        self._unended = {False: bytearray(), True: bytearray()}
        self._stdout = Tail(_ANSWER_CHARACTERS)

    @property
    def is_finished(self) -> bool:
        return bool(self._preset and self._preset.report.finished)

    @property
    def is_held_off(self) -> bool:
        """Whether the vendor's last word was a refusal, which a CLI may sleep on for hours."""
        return bool(self._preset and self._preset.report.trouble not in (None, "error"))

    def add(self, data: bytes, *, stderr: bool) -> None:
        """Only whole lines are passed on, since a secret that is cut in two is not recognised."""
        unended = self._unended[stderr]
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        if end:
            self._take(self._ending(unended, data[:end]), stderr)
        if len(unended) < self._longest:
            unended += data[end:]

    def close(self) -> dict[str, Any]:
        for stderr, unended in self._unended.items():
            if unended:
                self._take(self._ending(unended, b"\n"), stderr)
        report = self._preset.report if self._preset else None
        answer = redact_answer((report.text if report else str(self._stdout))[-_ANSWER_CHARACTERS:])
        said = report and vars(report) | {"text": "", "message": redact(report.message)[:2000]}
        return {"tail": self._log.close(), "answer": answer, "report": said, "whole": self._log.is_whole}

    def _ending(self, unended: bytearray, rest: bytes) -> bytes:
        is_cut = len(unended) >= self._longest
        lines = bytes(unended[:1000].rpartition(b" ")[0] + b" [a long line is cut] " if is_cut else unended)
        unended.clear()
        return lines + (b"\n" + rest.partition(b"\n")[2] if is_cut else rest)

    def _take(self, lines: bytes, stderr: bool) -> None:
        text = lines.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
        if self._preset:
            shown = (self._preset.read(line, stderr=stderr) for line in text.split("\n")[:-1])
            text = "".join(f"{line[:_LONGEST_LINE]}\n" for line in shown if line is not None)
        elif not stderr:
            self._stdout.add(text)
        self._log.add(text, stderr=stderr)
