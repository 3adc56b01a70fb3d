"""What a front end can do to one thread."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from turnkeeper import starts
from turnkeeper.chat.following import Stream
from turnkeeper.chat.protocol import OF_A_START, Decision, Writer, key_of
from turnkeeper.client import Client
from turnkeeper.errors import InvalidInput, NotAllowed, RunNotFound, WrongStatus
from turnkeeper.handles import Run
from turnkeeper.model import Status
from turnkeeper.store.thread import exchanges, reading, starting
from turnkeeper.store.thread.exchanges import Exchange

Protocol: TypeAlias = Literal["vercel-ai-7", "vercel-ai-6", "ag-ui"]

HISTORY = 100
"""How many of a thread's last messages a front end gets, with their answers."""
_JUST_ENDED_SECONDS = 10
"""An answer may end after a page has read the history, and before it asks for the stream."""


def writer_for(protocol: str) -> Writer:
    if protocol not in get_args(Protocol):
        raise InvalidInput(f"A chat's protocol is one of {', '.join(get_args(Protocol))}, not {protocol!r:.80}.")
    if protocol != "ag-ui":
        from turnkeeper.chat.vercel_ai import VercelWriter

        return VercelWriter(int(protocol[-1]))
    try:
        from turnkeeper.chat.ag_ui import AgUiWriter
    except ModuleNotFoundError:
        raise InvalidInput("AG-UI needs the `ag-ui` extra. In Turnkeeper's folder: pip install '.[ag-ui]'") from None
    return AgUiWriter()


@dataclass
class Conversation:
    """For one request. A text in the place of a `Stream` is all of its events, and None means that there is none."""

    client: Client
    name: str
    writer: Writer
    options: starts.StartOptions
    may_approve: bool
    by: str | None

    def history(self) -> list[dict[str, Any]]:
        return self.writer.history(self._exchanges())

    def stop(self) -> list[str]:
        with self.client._database.transaction() as connection:
            return starting.stop(connection, *self._key, self.by or "the chat's user")

    def resume(self) -> Stream | str | None:
        run = self._in_flight()
        if run and (run.ended_at is None or run.status == Status.COMPLETED):
            return self._stream(run)
        return self.writer.nothing_in_flight(self._exchanges)

    def post(self) -> Stream | str | None:
        """Act on what the writer has read."""
        posted = self.writer.posted
        run = self._own(posted.run_id) if posted.run_id else self._in_flight() if posted.decisions else None
        for decision in posted.decisions:
            self.writer.note_decision(decision, has_counted=run is not None and self._decide(run, decision))
        if posted.message_id is not None:
            run = self._start(posted.message_id, posted.content, posted.regenerates)
        return self._stream(run) if run else self.resume()

    @property
    def _key(self) -> tuple[str, str]:
        return starts.thread_key(self.options.get("tenant"), self.options.get("thread") or "")

    def _start(self, message_id: str, content: list[Any], regenerates: bool) -> Run:
        if not any(content):
            raise InvalidInput("The message is empty.")
        tenant, thread = self._key
        prompt, key = (
            content[0] if len(content) == 1 and isinstance(content[0], str) else content,
            key_of(thread, message_id),
        )
        options: starts.StartOptions = {"stream": True, "on_busy": "interrupt"}
        options |= self.options | {"key": key}
        if re.fullmatch(f"[0-9a-f-]{{36}}{OF_A_START}", message_id):
            was_sent, run = regenerates, self._own(message_id.removesuffix(OF_A_START))
        else:
            was_sent = regenerates and self.client._has_key(key, tenant)
            run = self.client.start(self.name, prompt, **options)
        if was_sent and run.status == Status.COMPLETED:
            raise WrongStatus("An answer that has completed is not made again. Send another message.")
        return run.retry() if was_sent and run.status.ended else run

    def _decide(self, run: Run, decision: Decision) -> bool:
        if not self.may_approve:
            raise NotAllowed("The user of this chat may not approve or deny.")
        try:
            if decision.approves:
                run.approve(request=decision.request, by=self.by or "the chat's user")
            else:
                run.deny(decision.reason, request=decision.request, by=self.by or "the chat's user")
        except WrongStatus:
            return False  # The answer shows what was decided.
        return True

    def _own(self, run_id: str) -> Run:
        found = self.client.get(run_id)
        if (found.tenant or "", found.thread) != self._key or found.parent_id:
            raise RunNotFound(f"There is no run {found.id}.")
        return found

    def _in_flight(self) -> Run | None:
        """The run under way that is not being stopped, or the last if it has only just ended."""
        with self.client._database.connect() as connection:
            run_id = reading.in_flight(connection, *self._key, or_ended_within=_JUST_ENDED_SECONDS)
        return self.client.get(run_id) if run_id else None

    def _stream(self, run: Run) -> Stream:
        return Stream(self.client, run.id, self.writer, self._exchanges, self.may_approve)

    def _exchanges(self) -> list[Exchange]:
        with self.client._database.connect() as connection:
            return exchanges.latest(connection, *self._key, HISTORY)
