"""What every request to the API goes through: first its token, and only then its body."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic_core import from_json

from turnkeeper import InvalidInput, tracing
from turnkeeper.store.fleet import tokens
from turnkeeper_ops.web import bodies
from turnkeeper_ops.web.caller import Caller
from turnkeeper_ops.web.refusals import Error, Refusal
from turnkeeper_ops.web.service import service_of

# A `model` would give errors the media type of a route that streams. It is /ready that declares the component.
_ERROR = {"application/json": {"schema": {"$ref": f"#/components/schemas/{Error.__name__}"}}}
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request is refused.", "content": _ERROR},
    503: {"description": "The database is unavailable.", "content": _ERROR},
}


def router(tag: str, prefix: str = "/v1") -> APIRouter:
    return APIRouter(
        prefix=prefix, tags=[tag], route_class=_Guarded, responses=_ERRORS, generate_unique_id_function=operation_id
    )


def operation_id(route: APIRoute) -> str:
    """Generated clients name their methods after this, so a handler's name is public."""
    return route.name


def _veiled(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    """Whatever a route answers with goes through `Caller.shown`."""

    @wraps(endpoint)
    def call(**given: Any) -> Any:
        return given["caller"].shown(endpoint(**given))

    @wraps(endpoint)
    async def await_call(**given: Any) -> Any:
        return given["caller"].shown(await endpoint(**given))

    if "caller" not in inspect.signature(endpoint).parameters:
        return endpoint
    return await_call if inspect.iscoroutinefunction(endpoint) else call


class _Guarded(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, _veiled(endpoint), **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            request.state.caller = await run_in_threadpool(_caller, request)
            if body := await bodies.read(request, service_of(request).max_body_bytes):
                _check_json(request, body)
            with tracing.continuing(request.headers.get("traceparent")):
                return await handle(bodies.replaying(request, body))

        return guarded


def _caller(request: Request) -> Caller:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        problem = "Send a token in the header `Authorization: Bearer TOKEN`."
    elif caller := Caller.find(service_of(request), lambda connection: tokens.find(connection, secret.strip())):
        return caller
    else:
        problem = "This token is unknown, has expired or was revoked."
    raise Refusal(
        401, "unauthenticated", f"{problem} Make one: turnkeeper token create NAME", {"WWW-Authenticate": "Bearer"}
    )


def _check_json(request: Request, body: bytes) -> None:
    """Python's own parser would take NaN and lone surrogates, and overflow its stack on deep nesting."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "not_json", "A body is JSON, with the header `Content-Type: application/json`.")
    try:
        from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise InvalidInput(
            f"The body cannot be read: {error}. Send JSON in UTF-8, with finite numbers, whole surrogate pairs and "
            "at most 100 levels of nesting."
        ) from None
