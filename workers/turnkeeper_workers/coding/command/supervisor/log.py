"""A command's log: redacted, and bounded to its start and its end."""

from __future__ import annotations

from collections import deque
from pathlib import Path

from turnkeeper.redaction import Redactor

HEAD_CHARACTERS = 4 * 2**20
TAIL_CHARACTERS = 2**20


class Tail:
    """The last lines of a text."""

    def __init__(self, limit: int) -> None:
        self.dropped = 0
        self._limit = limit
        self._parts: deque[str] = deque()
        self._size = 0

    def add(self, lines: str) -> None:
        self._parts.append(lines)
        self._size += len(lines)
        while self._size - len(self._parts[0]) >= self._limit:
            self.dropped += (length := len(self._parts.popleft()))
            self._size -= length

    def __str__(self) -> str:
        return "".join(self._parts)


class Log:
    def __init__(self, path: Path) -> None:
        self.is_whole = True
        """False if a write has failed, as on a full disk."""
        self._file = path.open("ab", buffering=0)
        self._redactors = {False: Redactor(), True: Redactor()}
        self._written = 0
        self._overflow = Tail(TAIL_CHARACTERS)
        self._last = Tail(16_000)

    def add(self, lines: str, *, stderr: bool = False) -> None:
        if self._written < HEAD_CHARACTERS:
            self._write(self._redactors[stderr].feed(lines))
        else:
            self._overflow.add(lines)

    def close(self) -> str:
        """Returns the last few pages."""
        if self._overflow.dropped:
            self._write(f"[{self._overflow.dropped} characters are left out]\n")
        self._write(Redactor().feed(str(self._overflow)))
        return str(self._last)[-16_000:]

    def _write(self, text: str) -> None:
        self._written += len(text)
        self._last.add(text)
        data = text.encode(errors="replace")
        try:
            self.is_whole &= self._file.write(data) == len(data)
        except OSError:
            self.is_whole = False
