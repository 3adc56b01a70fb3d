"""Stores text as events while it is being written."""

from __future__ import annotations

from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from turnkeeper_workers.engine.turn import Changes

if TYPE_CHECKING:
    from turnkeeper_workers.steps.turn import Steps

_GATHER_SECONDS = 0.05


class Draft:
    """The text of one attempt at a response, or at a step. It is the run's output, so nothing in it is redacted."""

    def __init__(self, steps: Steps, turn: int, step: str | None = None, *, is_a_response: bool = True) -> None:
        self.is_a_response = is_a_response
        self._steps = steps
        self._loop = steps.bridge.loop.loop
        self._whose: dict[str, Any] = {"turn": turn, "attempt": steps.turn.run.epoch} | ({"step": step} if step else {})
        self._pieces: list[str] = []
        self._sent = 0
        self._is_due = self._is_closed = False
        self._sending: Future[None] | None = None

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def write(self, text: str) -> None:
        """From any thread."""
        if text and not self._is_closed:
            self._steps.drafts.add(self)
            self._pieces.append(text)
            if not self._is_due:
                self._is_due = True
                self._loop.call_soon_threadsafe(self._loop.call_later, _GATHER_SECONDS, self._send)

    def cut_off(self) -> Changes:
        """The rest of a text that stays unfinished. The turn's end says what becomes of it."""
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

    def _send(self) -> None:
        if self._sending and not self._sending.done():
            if not (self._is_closed or self._steps.turn.outcome):
                self._loop.call_later(_GATHER_SECONDS, self._send)
            return
        self._is_due = False
        if not (self._is_closed or self._steps.turn.lease.stopped) and (changes := self._rest()).events:
            self._sending = self._steps.bridge.ask(self._steps.turn.save, changes)

    def _rest(self) -> Changes:
        pieces = self._pieces[self._sent :]
        self._sent += len(pieces)
        delta = ("text.delta", self._whose | {"text": "".join(pieces)})
        return Changes(events=[delta], drafting=True) if pieces else Changes()
