"""Trades a token for a session's cookie."""

import asyncio
from contextlib import suppress

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from turnkeeper import StoreUnavailable
from turnkeeper.store.fleet import tokens
from turnkeeper.store.fleet.tokens import Scope
from turnkeeper_ops.web.dashboard import guard, rendering
from turnkeeper_ops.web.service import prefix, service_of

SESSION_SECONDS = 12 * 3600
_FORM_BYTES = 16_384
_MOST_ENDED = 1000
_LOGOUT_SECONDS = 3

public = APIRouter(include_in_schema=False)


@public.get("/login")
def login_page(request: Request, next: str = "/") -> Response:
    return rendering.page(request, "login", next=next, problem=None)


@public.post("/login")
async def log_in(request: Request) -> Response:
    form = await guard.read_form(request, _FORM_BYTES)
    return await run_in_threadpool(_open_session, request, form.get("token", "").strip(), form.get("next", "/"))


@public.post("/logout")
async def log_out(request: Request) -> Response:
    """It needs no database. If that is away, the session is closed before any later page is served."""
    service, response = service_of(request), guard.go_to(request, "/login")
    if secret := request.cookies.get(guard.COOKIE):  # Another site's form comes without it.
        await guard.read_own_form(request)
        if len(service.ended_sessions) < _MOST_ENDED:
            service.ended_sessions.add(secret)
        with suppress(StoreUnavailable, TimeoutError):
            await asyncio.wait_for(asyncio.to_thread(guard.close_ended_sessions, service), _LOGOUT_SECONDS)
        response.delete_cookie(guard.COOKIE, path=prefix(request) or "/")
    return response


def _open_session(request: Request, secret: str, next: str) -> Response:
    database = service_of(request).database
    with database.connect() as connection:
        token = tokens.find(connection, secret)
    if token is None:
        problem = "That token is unknown, has expired or was revoked."
        return rendering.page(request, "login", 401, next=next, problem=problem)
    if not token.allows(Scope.READ):
        return rendering.page(request, "login", 403, next=next, problem='The dashboard needs the scope "read".')
    with database.transaction() as connection:
        session = tokens.open_session(connection, token, SESSION_SECONDS)
    response = guard.go_to(request, next)
    # Behind a proxy that ends TLS, only the browser's Origin may tell.
    is_https = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        guard.COOKIE, session, SESSION_SECONDS, path=prefix(request) or "/", secure=is_https, httponly=True
    )
    return response
