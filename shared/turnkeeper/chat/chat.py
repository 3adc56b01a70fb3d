"""`Chat`: the body of a Django, FastAPI or Starlette view."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from pydantic_core import from_json

from turnkeeper import starts
from turnkeeper.async_client import AsyncClient
from turnkeeper.chat.conversation import Conversation, Protocol, writer_for
from turnkeeper.chat.following import Stream
from turnkeeper.client import Client
from turnkeeper.encoding import dumps
from turnkeeper.errors import InvalidInput, TurnkeeperError, http_status

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response

_MAX_BODY_BYTES = 32 * 2**20
_JSON = {"Content-Type": "application/json", "Cache-Control": "no-store"}
_EVENTS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}

log = logging.getLogger("turnkeeper")


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: Stream | str

    @classmethod
    def of(cls, events: Stream | str | None) -> Reply:
        if events is None:
            return cls(204, {"Cache-Control": "no-store"}, "")
        return cls(200, _EVENTS | (events.headers if isinstance(events, Stream) else {}), events)

    @classmethod
    def refusing(cls, status: int, type: str, message: str) -> Reply:
        return cls(status, _JSON, dumps({"error": {"type": type, "message": message}}))


class Chat:
    """Serves threads of one agent to a stock front end. The view says whose thread it is, and the browser never does.

    | request | does |
    |---|---|
    | POST | Starts an answer to the last message, or takes approvals, and streams the answer. |
    | GET, of a path that ends in /stream | Streams the answer in flight from its start. |
    | any other GET | Gives the thread's messages. |
    | DELETE | Stops the answer. |
    """

    def __init__(self, client: Client | AsyncClient, name: str, *, protocol: Protocol) -> None:
        starts.check_name(name)
        writer_for(protocol)
        self._client = client._sync if isinstance(client, AsyncClient) else client
        self._name, self._protocol = name, protocol

    def django_response(
        self, request: Any, *, may_approve: bool = False, by: str | None = None, **options: Unpack[starts.StartOptions]
    ) -> Any:
        """`options` are those of `start`, and need `thread`. With `may_approve`, this user answers approvals."""
        from django.core.handlers.asgi import ASGIRequest
        from django.http import HttpResponse, StreamingHttpResponse

        conversation = self._conversation(options, may_approve, by)
        status, headers, body = _reply(conversation, request.method, request.path, request.content_type, request.body)
        if isinstance(body, str):
            return HttpResponse(body, status=status, headers=headers)
        # Django would gather all of the other sort of iterator before it sends any.
        events: Any = aiter(body) if isinstance(request, ASGIRequest) else iter(body)
        return StreamingHttpResponse(events, headers=headers)

    async def starlette_response(
        self,
        request: Request,
        *,
        may_approve: bool = False,
        by: str | None = None,
        **options: Unpack[starts.StartOptions],
    ) -> Response:
        """The same, for FastAPI and Starlette."""
        from starlette.responses import Response, StreamingResponse

        conversation, given = self._conversation(options, may_approve, by), bytearray()
        async for chunk in request.stream():
            given += chunk
            if len(given) > _MAX_BODY_BYTES:
                break
        content_type = request.headers.get("content-type", "").partition(";")[0].strip()
        asked = (request.method, request.url.path, content_type, given)
        status, headers, body = await asyncio.to_thread(_reply, conversation, *asked)
        return Response(body, status, headers) if isinstance(body, str) else StreamingResponse(body, status, headers)

    def _conversation(self, options: starts.StartOptions, may_approve: bool, by: str | None) -> Conversation:
        if not options.get("thread") or "key" in options:
            raise InvalidInput('A chat\'s view gives a thread, such as thread=f"user-{user.pk}", and no key.')
        return Conversation(self._client, self._name, writer_for(self._protocol), options, may_approve, by)


def _reply(conversation: Conversation, method: str, path: str, content_type: str, body: bytes | bytearray) -> Reply:
    try:
        match method:
            case "GET" if path.rstrip("/").endswith("/stream"):
                return Reply.of(conversation.resume())
            case "GET":
                return Reply(200, _JSON, dumps(conversation.history()))
            case "DELETE":
                return Reply(200, _JSON, dumps({"ids": conversation.stop()}))
            case "POST" if len(body) > _MAX_BODY_BYTES:
                return Reply.refusing(413, "too_large", f"A request can be {_MAX_BODY_BYTES // 2**20} MiB.")
            case "POST" if content_type.lower() != "application/json":  # Another site's form can send any other.
                return Reply.refusing(415, "not_json", "A request has the header `Content-Type: application/json`.")
            case "POST":
                conversation.writer.read(_parsed(body))
                return Reply.of(conversation.post())
        return Reply.refusing(405, "wrong_method", "A chat takes GET, POST and DELETE.")
    except TurnkeeperError as error:
        if fault := http_status(error):
            return Reply.refusing(*fault, str(error))
        log.warning("%s", error)
        return Reply.refusing(503, "unavailable", "The chat is unavailable. Try again shortly.")


def _parsed(body: bytes | bytearray) -> Any:
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise InvalidInput(f"The request is not JSON: {error}") from None
