"""What every request for a page goes through: its session, and for a form the proof that a page of ours sent it."""

from __future__ import annotations

import hmac
from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute

from turnkeeper import InvalidInput
from turnkeeper.store.fleet import tokens
from turnkeeper_ops.web import bodies
from turnkeeper_ops.web.caller import Caller
from turnkeeper_ops.web.refusals import Refusal
from turnkeeper_ops.web.service import Service, prefix, route_path, service_of

COOKIE = "turnkeeper_session"
_MOST_FIELDS = 20


def router() -> APIRouter:
    return APIRouter(route_class=_Guarded, include_in_schema=False)


def csrf_token(request: Request) -> str:
    return hmac.new(request.cookies.get(COOKIE, "").encode(), b"csrf", "sha256").hexdigest()


def here(request: Request) -> str:
    """The page's address below the prefix, to come back to."""
    query = request.scope["query_string"].decode("latin-1")
    return quote(route_path(request), errors="replace") + f"?{query}" * bool(query)


def go_to(request: Request, address: str | None) -> Response:
    """To a page of ours, whatever the address says."""
    is_ours = address and address.startswith("/") and address.isprintable() and address[1:2] not in ("/", "\\")
    return RedirectResponse(f"{prefix(request)}{address if is_ours else '/'}", 303)


async def read_form(request: Request, limit: int) -> dict[str, str]:
    if not _is_from_here(request):
        raise Refusal(403, "forbidden", "This form was sent from another site. Use the dashboard's own.")
    try:
        pairs = parse_qsl((await bodies.read(request, limit)).decode(errors="replace"), max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise InvalidInput(f"A form has at most {_MOST_FIELDS} fields. Reload the page and try again.") from None
    return {name: value.replace("\r\n", "\n") for name, value in pairs}


async def read_own_form(request: Request) -> dict[str, str]:
    form = await read_form(request, service_of(request).max_body_bytes)
    if not hmac.compare_digest(form.get("csrf", "").encode(), csrf_token(request).encode()):
        raise Refusal(403, "forbidden", "This form is from another session. Reload its page and try again.")
    return form


def close_ended_sessions(service: Service) -> None:
    for secret in list(service.ended_sessions):
        with service.database.transaction() as connection:
            tokens.close_session(connection, secret)
        service.ended_sessions.discard(secret)


def _is_a_script(request: Request) -> bool:
    return request.headers.get("accept") == "application/json"


def _is_from_here(request: Request) -> bool:
    """Browsers send Sec-Fetch-Site only to HTTPS and loopback addresses, and Origin to any."""
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    origin = request.headers.get("origin")
    try:
        return origin is None or urlsplit(origin).netloc == request.headers.get("host")
    except ValueError:
        return False


class _Guarded(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            if (caller := await run_in_threadpool(_caller, request)) is None:
                if request.method == "POST" and _is_a_script(request):
                    raise Refusal(
                        401, "unauthenticated", "Your session has ended. Log in again in another tab, and reload."
                    )
                back = here(request) if request.method == "GET" else "/"
                return go_to(request, "/login" + f"?{urlencode({'next': back})}" * (back != "/"))
            request.state.caller = caller
            if request.method == "POST":
                request.state.form = await read_own_form(request)
            return await handle(request)

        return guarded


def _caller(request: Request) -> Caller | None:
    close_ended_sessions(service_of(request))
    if not (secret := request.cookies.get(COOKIE)):
        return None
    return Caller.find(service_of(request), lambda connection: tokens.find_by_session(connection, secret))


async def _form(request: Request) -> dict[str, str]:
    form: dict[str, str] = request.state.form
    return form


Form = Annotated[dict[str, str], Depends(_form)]
"""A field that was left empty is absent."""
