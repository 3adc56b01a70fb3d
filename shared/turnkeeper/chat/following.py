"""Follows a run, and keeps what a front end shows in step with it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from turnkeeper import waiting
from turnkeeper.chat.protocol import Writer
from turnkeeper.client import Client
from turnkeeper.errors import RunNotFound, StoreUnavailable
from turnkeeper.model import Event, Request, Status
from turnkeeper.store.run import events, runs
from turnkeeper.store.run.events import Tail
from turnkeeper.store.thread import exchanges
from turnkeeper.store.thread.exchanges import Call, Exchange

_IDLE = ": idle\n\n"
"""Or a proxy would close the connection."""
_CHILDREN_SECONDS = 1.0
"""A child's request is no event of the run's."""
_ENDS_A_DRAFT = ("model.responded", "step.finished", "text.interrupted", "text.void")
_ERRORS = {Status.FAILED: "The answer has failed.", Status.BLOCKED: "The answer waits for an operator."}
"""An error's own text is not for an application's users."""


@dataclass
class _Draft:
    key: str
    text: str = ""
    ending: str | None = None


class Stream:
    """Server-sent events, as a sync or an async iterator. Between two looks it holds no database connection."""

    def __init__(
        self, client: Client, run_id: str, writer: Writer, history: Callable[[], list[Exchange]], may_approve: bool
    ) -> None:
        self.run_id, self.headers = run_id, writer.headers
        self._client, self._writer, self._history, self._may_approve = client, writer, history, may_approve
        self._seq, self._step, self._patience = 0, 0, waiting.LOOK_AGAIN_SECONDS
        self._status: Status | None = None
        self._facts: dict[str, Any] = {}
        self._drafts: list[_Draft] = []
        self._open: dict[str | None, _Draft] = {}
        """By step."""
        self._unproven: set[str] = set()
        """The streamed texts that the transcript has not been seen to have."""
        self._is_done = False

    def __iter__(self) -> Iterator[str]:
        with self._client._feed.following(self.run_id, threading.Event()) as follower:
            yield self._look()
            while not self._is_done:
                tail = follower.wait(self._seq, self._patience)
                more = self._more_text(tail)
                yield more if more is not None else self._look() or _IDLE * (tail is None)

    def __aiter__(self) -> AsyncIterator[str]:
        return self.while_allowed(nullcontext(asyncio.Event()), None)

    async def while_allowed(
        self, stopping: AbstractContextManager[asyncio.Event], lasts: Callable[[], Awaitable[bool]] | None
    ) -> AsyncIterator[str]:
        with stopping as woken, self._client._feed.following(self.run_id, woken) as follower:
            yield await asyncio.to_thread(self._look)
            while not self._is_done:
                tail = await follower.wait_async(self._seq, self._patience)
                if lasts and not await lasts():
                    self._fail("The connection has ended before the answer. Reload to pick it up.")
                    yield self._writer.take()
                elif (more := self._more_text(tail)) is not None:
                    yield more
                else:
                    yield await asyncio.to_thread(self._look) or _IDLE * (tail is None)

    def _more_text(self, tail: Tail | None) -> str | None:
        """Deltas alone need no look at the transcript. None means that there is more to it."""
        if not (tail and self._status and tail.status == Status.RUNNING):
            return None
        if sum(event.type == "text.delta" for event in tail.events) != tail.last - self._seq:
            return None
        self._seq, self._status = tail.last, tail.status
        self._note(tail.events)
        self._show_drafts(self._drafts)
        self._show_status(tail.status, [])
        return self._writer.take()

    def _look(self) -> str:
        try:
            self._catch_up()
        except StoreUnavailable:
            pass  # It only delays the answer.
        except RunNotFound:
            self._fail("The conversation was erased.")
        return self._writer.take()

    def _catch_up(self) -> None:
        database, exchange, asked = self._client._database, None, []
        if self._status is None:
            with database.one_write() as connection:
                runs.watch(connection, self.run_id)
        with database.connect() as connection:
            row = exchanges.row(connection, self.run_id)
            new = events.read(connection, self.run_id, self._seq, row.seq - self._seq)
            if row.status != self._status or row.children or any(event.type != "text.delta" for event in new):
                exchange = exchanges.read(connection, row)
            if exchange and row.status == Status.WAITING:
                asked = [each for each in runs.get(connection, self.run_id).waiting_for if each.needs_a_person]
        if exchange and self._status is None:
            self._writer.begin(exchange, self._history)
        is_stored = row.step != self._step or row.status == Status.FAILED
        self._seq, self._status, self._step = row.seq, Status(row.status), row.step
        self._patience = _CHILDREN_SECONDS if row.children else self._patience
        self._note(new)
        # The transcript gives each text that is whole by now, in its place among the calls.
        self._show_drafts([draft for draft in self._drafts if draft.key in self._writer.texts])
        if exchange:
            self._show(exchange, is_stored)
        self._drafts = [draft for draft in self._drafts if not draft.ending]
        self._show_drafts(self._drafts)
        if exchange:
            self._conclude(exchange, asked)

    def _note(self, new: list[Event]) -> None:
        for event in new:
            step = event.data.get("step")
            if event.type == "text.delta":
                if step not in self._open:
                    self._open[step] = _Draft(f"{self.run_id}-{event.seq}")
                    self._drafts.append(self._open[step])
                self._open[step].text += event.data["text"]
            elif event.type in _ENDS_A_DRAFT and step in self._open:
                self._open.pop(step).ending = event.type

    def _show_drafts(self, drafts: list[_Draft]) -> None:
        writer = self._writer
        for draft in drafts:
            if draft.ending == "text.void":
                writer.retract(draft.key)
                continue
            if rest := draft.text[len(writer.texts.get(draft.key, "")) :]:
                writer.write(draft.key, rest)
            if draft.ending:
                writer.end_text(draft.key)
                self._unproven.add(draft.key)

    def _show(self, exchange: Exchange, is_stored: bool) -> None:
        """Add what the screen lacks. Once a turn `is_stored`, take back the text of it that the transcript lacks."""
        writer, being_written = self._writer, {draft.key for draft in self._open.values()}
        unmatched = {key: text for key, text in writer.texts.items() if key not in being_written}
        new: list[tuple[int, str | Call]] = []
        for place, item in enumerate(exchange.answer):
            if isinstance(item, str) and (key := next((it for it, text in unmatched.items() if item in text), None)):
                unmatched[key] = unmatched[key].replace(item, "", 1)
                self._unproven.discard(key)
            else:
                new.append((place, item))
        while (
            is_stored and exchange.has_transcript and self._unproven
        ):  # As a router's, or one that a guardrail refused.
            writer.retract(self._unproven.pop())
        for place, item in new:
            if isinstance(item, str):
                writer.write(key := f"{self.run_id}-{self._seq}-{place}", item)
                writer.end_text(key)
                continue
            if item.id not in writer.calls:
                writer.call(item)
            if item.outcome and not writer.calls[item.id]:
                writer.result(item)

    def _show_status(self, status: Status, asked: list[Request]) -> None:
        shown = {"id", "kind", "tool", "prompt", *["pending_messages"] * self._may_approve}
        facts = {"status": status, "waitingFor": [each.model_dump(include=shown) for each in asked]}
        if facts != self._facts:
            self._writer.status(facts)
            self._facts = facts

    def _conclude(self, exchange: Exchange, asked: list[Request]) -> None:
        writer, status = self._writer, exchange.status
        self._show_status(status, asked)
        if status in _ERRORS:
            self._fail(_ERRORS[status])
        elif status.ended:
            self._cut_off_drafts()
            writer.finish(status)
        elif self._may_approve and (approvals := [each for each in asked if each.kind == "approval"]):
            self._cut_off_drafts()
            writer.ask(_with_their_calls(approvals, exchange))

    def _fail(self, message: str) -> None:
        self._cut_off_drafts()
        self._writer.fail(message)

    def _cut_off_drafts(self) -> None:
        self._is_done = True
        for draft in self._drafts:
            self._writer.end_text(draft.key)


def _with_their_calls(approvals: list[Request], exchange: Exchange) -> list[tuple[Request, Call | None]]:
    """A request goes with a call only if that shows just what would be approved."""
    calls = [item for item in exchange.answer if isinstance(item, Call) and not item.outcome]
    pairs = []
    for request in approvals:
        asks = request.model_dump()
        is_of_a_call = request.run_id == exchange.run_id and "prompt" not in asks
        call = next((it for it in calls if is_of_a_call and (it.tool, it.args) == (asks["tool"], asks["args"])), None)
        pairs.append((request, call))
        calls = [each for each in calls if each is not call]
    return pairs
