"""Reads a request's body, up to a limit."""

from __future__ import annotations

from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import Message

from turnkeeper_ops.web.refusals import Refusal


async def read(request: Request, limit: int) -> bytes:
    """A chunked body declares no length, so what arrives is counted too."""
    too_large = Refusal(
        413, "too_large", f"A body can be {limit:,} bytes. Keep the data elsewhere and pass a reference to it."
    )
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > limit:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
    except ClientDisconnect:
        raise Refusal(400, "invalid_input", "The connection closed before the whole body had arrived.") from None
    return bytes(body)


def replaying(request: Request, body: bytes) -> Request:
    """The same request, with a body that can be read once more."""

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return Request(request.scope, receive)
