"""A run's view of its inbox: the answers to its requests, and the messages that it has not yet taken."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Iterable
from typing import Any

from turnkeeper.encoding import digest
from turnkeeper_workers.engine.turn import Changes, Mail, Turn
from turnkeeper_workers.steps.bridge import Bridge

Answer = dict[str, Any]


class Mailbox:
    def __init__(self, turn: Turn, bridge: Bridge, checkpoint: dict[str, Any], taken_by_steps: list[int]) -> None:
        self._turn = turn
        self._bridge = bridge
        self._read, unread = checkpoint.get("mail", 0), checkpoint.get("unread", [])
        mail = turn.inbox(after=min(unread) - 1 if unread else self._read)
        self._mail = [each for each in mail if each.number > self._read or each.number in unread]
        self._answers = _answers(self._mail)
        self._taken = {*checkpoint.get("taken", ()), *taken_by_steps}
        self._open = {request["id"] for request in turn.run.waiting_for}
        self._batch: tuple[Changes, asyncio.Task[None]] | None = None
        self.chat_is_over = bool(checkpoint.get("chat_is_over")) or any(each.data.get("end") for each in self._mail)

    @property
    def retried(self) -> bool:
        return any(mail.kind == "retry" for mail in self._mail)

    @property
    def unread(self) -> list[Mail]:
        return [mail for mail in self._untaken() if mail.data["text"]]

    def request_id(self, turn: int, place: str) -> str:
        """The same on every attempt, and different for every other request in any run."""
        return digest(f"{self._turn.run.id} {turn} {place}")[:10]

    def answer(self, request_id: str) -> Answer | None:
        return self._answers.get(request_id)

    def is_open(self, request_id: str) -> bool:
        return request_id in self._open and request_id not in self._answers

    def was_asked(self, request_id: str) -> bool:
        return request_id in self._open or request_id in self._answers

    def withdraw(self, request_ids: Iterable[str]) -> list[str]:
        """Those that are open, for the caller to close."""
        still_open = [*filter(self.is_open, request_ids)]
        self._open.difference_update(still_open)
        return still_open

    async def ask(self, request: dict[str, Any], along: Changes | None = None) -> Answer | None:
        """The request's answer, or None once it is open."""
        along = along or Changes()
        if not self.was_asked(request["id"]):
            self._open.add(request["id"])
            along.requests.append(request)
        await self.save(along)
        return self._answers.get(request["id"])

    async def save(self, changes: Changes) -> None:
        """What steps ask for in the same moment becomes one write."""
        if changes != Changes():
            await asyncio.shield(self.save_soon(changes))

    def save_soon(self, changes: Changes) -> asyncio.Task[None]:
        if self._batch is None:
            self._batch = Changes(), asyncio.create_task(self._flush(), context=contextvars.Context())
            self._batch[1].add_done_callback(lambda done: done.cancelled() or done.exception())  # Its callers may go.
        batch, flushing = self._batch
        batch.requests = [request for request in batch.requests if request["id"] not in changes.closes]
        batch.add(changes)
        return flushing

    def take_messages(self) -> list[Any]:
        """Each is a text, or a list of texts and files."""
        messages = self.unread
        self._taken.update(message.number for message in messages)
        return [message.data["text"] for message in messages]

    def take_message_for(self, request_id: str) -> Mail | None:
        """The message that answered this request, or else the first one that answered no other of this turn."""
        own = [mail for mail in self._untaken() if mail.data.get("request") == request_id]
        free = [mail for mail in self._untaken() if not mail.data.get("request") or mail.number <= self._read]
        if message := next(iter(own or free), None):
            self._taken.add(message.number)
        return message

    async def has_late_message(self) -> bool:
        """As of the turn's last write. The commit looks again."""
        if self._turn.run.latest.row["mail"] == self._turn.run.mail:
            return False
        return any(mail.kind == "message" for mail in await self._bridge.errand(self._turn.late_mail))

    def store(self) -> dict[str, Any]:
        """The checkpoint's fields. Answers are for the steps of one turn, so they are done with at the next."""
        unread = [mail.number for mail in self.unread]
        fields = {"mail": self._turn.run.mail, "unread": unread, "chat_is_over": self.chat_is_over}
        return {name: value for name, value in fields.items() if value}

    def _untaken(self) -> list[Mail]:
        return [mail for mail in self._mail if mail.kind == "message" and mail.number not in self._taken]

    async def _flush(self) -> None:
        assert self._batch
        (batch, _), self._batch = self._batch, None
        await self._bridge.save(batch)
        if len(batch.children) < sum(request["kind"] == "child" for request in batch.requests):
            # A child that was started earlier may have ended, which answers the request at once.
            self._answers |= _answers(await self._bridge.errand(self._turn.late_mail))


def _answers(mail: list[Mail]) -> dict[str, Answer]:
    return {each.data["request"]: each.data for each in mail if each.kind == "answer"}
