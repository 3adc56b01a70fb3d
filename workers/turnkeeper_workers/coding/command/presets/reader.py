"""What the CLIs' outputs have in common: a JSON record a line, whose shape any release may change."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod

from turnkeeper_workers.coding.command.presets.protocol import Report, Trouble

_RATE_LIMIT = re.compile(r"rate.?limit|usage.?limit|too many requests|quota|credit balance|out of credits", re.I)
_LOGIN = re.compile(r"not logged in|(log|sign) in again|unauthorized|api.?key is missing", re.I)
_BRIEF = 200


class Record:
    """A JSON object in which a field that is missing, or of the wrong type, reads as empty."""

    def __init__(self, fields: object) -> None:
        self.fields: dict[str, object] = fields if isinstance(fields, dict) else {}

    def __getitem__(self, name: str) -> Record:
        return Record(self.fields.get(name))

    def text(self, name: str) -> str:
        value = self.fields.get(name)
        # JSON can hold half of a surrogate pair, which no log or database would take.
        return value.encode(errors="replace").decode() if isinstance(value, str) else ""

    def number(self, name: str) -> float:
        value = self.fields.get(name)
        return value if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e15 else 0

    def count(self, name: str) -> int:
        return int(self.number(name))

    def flag(self, name: str) -> bool:
        return self.fields.get(name) is True

    def records(self, name: str) -> list[Record]:
        value = self.fields.get(name)
        return [Record(item) for item in value] if isinstance(value, list) else []


class Reader(ABC):
    def __init__(self) -> None:
        self.report = Report()

    def read(self, line: str, *, stderr: bool) -> str | None:
        if stderr:
            return self._read_stderr(line) or None
        try:
            record = Record(json.loads(line))
        except (ValueError, RecursionError):
            return line or None
        return (self._read_record(record) or None) if record.text("type") else line

    @abstractmethod
    def _read_record(self, record: Record) -> str | None: ...

    @abstractmethod
    def _read_stderr(self, line: str) -> str | None: ...

    def _add(self, **usage: float) -> None:
        for name, amount in usage.items():
            self.report.usage[name] = self.report.usage.get(name, 0) + amount

    def _note(self, trouble: Trouble, message: str, retry_after: float | None = None) -> None:
        self.report.trouble, self.report.message, self.report.retry_after = trouble, message, retry_after

    def _recover(self) -> None:
        """The CLI has got past what it was retrying."""
        if not self.report.finished:
            self.report.trouble, self.report.message, self.report.retry_after = None, "", None


def classify(status: int, message: str) -> Trouble:
    """Give it only the words of a CLI's own error, never those of the model or of a tool."""
    if status == 401:
        return "login"
    if status in (402, 429) or _RATE_LIMIT.search(message):
        return "rate_limit"
    return "login" if _LOGIN.search(message) else "error"


def show_call(tool: str, arguments: Record) -> str:
    subjects = (arguments.text(name) for name in ("command", "file_path", "filePath", "pattern", "url", "description"))
    return f"> {tool} {brief(next(filter(None, subjects), '') or json.dumps(arguments.fields))}"


def show_result(output: str, *, failed: bool) -> str:
    return f"  {'failed: ' if failed else ''}{brief(output) or '(no output)'}"


def brief(text: str) -> str:
    line = " ".join(text[: _BRIEF * 10].split())
    return line if len(line) <= _BRIEF else f"{line[:_BRIEF]}..."
