"""Stores text as events while it is being written."""

from __future__ import annotations

import asyncio
import threading
import time
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from turnkeeper_workers.engine.turn import Changes

if TYPE_CHECKING:
    from turnkeeper_workers.steps.turn import Steps

_SHORTEST_SECONDS = 0.05
_LONGEST_SECONDS = 0.25
_SECONDS_A_DRAFT = 0.0025
_WRITES_A_BEAT = 4
_OVERLOADED_SECONDS = 2.0


class Pacer:
    """A loop's drafts are stored on one beat, so that their writes share a statement. Many drafts slow the beat."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._drafts: list[Draft] = []

    def start(self, draft: Draft) -> None:
        """Text that follows a silence is stored at once."""
        if draft.send():
            if not self._drafts:
                self._beat_after(_SHORTEST_SECONDS, 0)
            self._drafts.append(draft)

    def _beat_after(self, seconds: float, waited: float) -> None:
        self._loop.call_later(seconds - waited, self._beat, seconds)

    def _beat(self, waited: float) -> None:
        for_their_number = min(len(self._drafts) * _SECONDS_A_DRAFT, _LONGEST_SECONDS)
        # Slow writes mean overload. To keep the beat then would slow the tokens, until each had a write of its own.
        a_write = sum(draft.write_seconds for draft in self._drafts) / len(self._drafts)
        if (seconds := max(for_their_number, min(a_write * _WRITES_A_BEAT, _OVERLOADED_SECONDS))) > waited:
            self._beat_after(seconds, waited)
            return
        self._drafts = [draft for draft in self._drafts if draft.send()]
        if self._drafts:
            self._beat_after(_SHORTEST_SECONDS, 0)


class Draft:
    """The text of one attempt at a response, or at a step. It is the run's output, so nothing in it is redacted."""

    def __init__(self, steps: Steps, turn: int, step: str | None = None, *, is_a_response: bool = True) -> None:
        self.is_a_response = is_a_response
        self.write_seconds = 0.0
        self._steps = steps
        self._loop = steps.bridge.loop
        self._whose: dict[str, Any] = {"turn": turn, "attempt": steps.turn.run.epoch} | ({"step": step} if step else {})
        self._pieces: list[str] = []
        self._sent = 0
        self._is_paced = self._is_closed = False
        self._sending: Future[None] | None = None
        self._lock = threading.Lock()

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def write(self, text: str) -> None:
        """From any thread."""
        with self._lock:
            if text and not self._is_closed:
                self._steps.drafts.add(self)
                self._pieces.append(text)
                if not self._is_paced:
                    self._is_paced = True
                    self._loop.loop.call_soon_threadsafe(self._loop.pacer.start, self)

    def cut_off(self) -> Changes:
        """The rest of a text that stays unfinished. The turn's end says what becomes of it."""
        with self._lock:
            self._is_closed = True
            return self._rest()

    def close(self, *, stands: bool) -> Changes:
        """To be stored together with the response or the result."""
        changes = self.cut_off()
        if self in self._steps.drafts:
            self._steps.drafts.remove(self)
            changes.drafting = bool(self._steps.drafts)
            changes.events += [] if stands else [("text.void", self._whose)]
        return changes

    def send(self) -> bool:
        """Store what has gathered, unless the last write is still under way. False means that it has gone quiet."""
        turn = self._steps.turn
        with self._lock:
            if self._is_closed or turn.lease.stopped or turn.outcome:
                return False
            if self._sending is None or self._sending.done():
                changes = self._rest()
                self._sending = (
                    self._steps.bridge.ask(self._save, changes, time.monotonic()) if changes.events else None
                )
            self._is_paced = self._sending is not None
            return self._is_paced

    def _save(self, changes: Changes, asked_at: float) -> None:
        self._steps.turn.save(changes)
        self.write_seconds = time.monotonic() - asked_at

    def _rest(self) -> Changes:
        pieces = self._pieces[self._sent :]
        self._sent += len(pieces)
        delta = ("text.delta", self._whose | {"text": "".join(pieces)})
        return Changes(events=[delta], drafting=True) if pieces else Changes()
