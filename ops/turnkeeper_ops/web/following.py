"""Responses that last. Between two looks, none holds a thread or a database connection."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import Response
from fastapi.responses import StreamingResponse

from turnkeeper import Event, RunInfo, TurnkeeperError, following, waiting
from turnkeeper.async_client import next_page, until_woken, woken_by
from turnkeeper.chat.chat import Reply
from turnkeeper.chat.following import Stream
from turnkeeper_ops.web.caller import Caller
from turnkeeper_ops.web.refusals import Refusal

RECHECK_SECONDS = 5.0
"""How long a stream can outlast its token."""
_UNBUFFERED = {"X-Accel-Buffering": "no"}


async def wait(caller: Caller, run_id: str, seconds: float) -> RunInfo:
    pending = waiting.Wait(caller.service.database, run_id, seconds)
    with caller.service.until_stopped() as woken, woken_by(caller.client, run_id, woken):
        while (run := await asyncio.to_thread(pending.look)) is None:
            if caller.service.stopping:
                return await asyncio.to_thread(caller.client.get, run_id)
            await until_woken(woken, pending.patience)
    if not await caller.is_still_welcome():
        raise Refusal(401, "unauthenticated", "This token has expired or was revoked while it waited.")
    return run


def events(caller: Caller, run_id: str, after: int) -> Response:
    reader = waiting.Reader(caller.service.database, run_id, after, follow=True)
    if not (first := reader.page()) and reader.done:
        return Response(status_code=204)  # The one answer at which an EventSource stops reconnecting.
    return StreamingResponse(_events(caller, reader, first), media_type="text/event-stream", headers=_UNBUFFERED)


def logs(caller: Caller, run_id: str, follow: bool) -> Response:
    return StreamingResponse(_logs(caller, run_id, follow), media_type="text/plain", headers=_UNBUFFERED)


def chat(caller: Caller, events: Stream | str | None) -> Response:
    status, headers, body = Reply.of(events)
    if isinstance(body, str):
        return Response(body, status, headers)
    allowed = body.while_allowed(caller.service.until_stopped(), _Welcome(caller).lasts)
    return StreamingResponse(allowed, status, headers)


async def _events(caller: Caller, reader: waiting.Reader, first: list[Event]) -> AsyncIterator[str]:
    welcome = _Welcome(caller)
    with (
        caller.service.until_stopped() as woken,
        caller.client._feed.following(reader.run_id, woken) as follower,
        # The status has been sent, so a run that is erased meanwhile can only end the stream. A reconnect is told why.
        suppress(TurnkeeperError),
    ):
        follower.note_change()  # There may have been one since the first page.
        yield "retry: 1000\n\n" + _as_text(caller, first)
        sent_at = time.monotonic()
        while not (reader.done or caller.service.stopping):
            page = await next_page(reader, follower)
            if not await welcome.lasts():
                return
            if page or time.monotonic() - sent_at >= waiting.LOOK_AGAIN_SECONDS:
                yield _as_text(caller, page) or ": idle\n\n"  # Or a proxy would close the connection.
                sent_at = time.monotonic()


def _as_text(caller: Caller, page: list[Event]) -> str:
    return "".join(f"id: {event.seq}\ndata: {event.model_dump_json()}\n\n" for event in caller.shown(page))


async def _logs(caller: Caller, run_id: str, follow: bool) -> AsyncIterator[str]:
    reader, welcome = following.LogReader(caller.service.database, run_id, follow), _Welcome(caller)
    while not reader.done and (not follow or await welcome.lasts()):
        if text := await asyncio.to_thread(reader.page):
            yield text
        elif not reader.done:
            await asyncio.sleep(following.POLL_SECONDS)


class _Welcome:
    def __init__(self, caller: Caller) -> None:
        self._caller, self._checked = caller, time.monotonic()

    async def lasts(self) -> bool:
        if self._caller.service.stopping:
            return False
        if time.monotonic() - self._checked < RECHECK_SECONDS:
            return True
        self._checked = time.monotonic()
        return await self._caller.is_still_welcome()
