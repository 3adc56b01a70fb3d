"""Puts the API, the dashboard and the probes into one ASGI application."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import metadata

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from turnkeeper import Settings, TurnkeeperError
from turnkeeper_ops.web import probes
from turnkeeper_ops.web.api import chat, controls, limits, maintenance, reading, starting, threads
from turnkeeper_ops.web.dashboard import actions, login, pages, rendering
from turnkeeper_ops.web.headers import SafeHeaders
from turnkeeper_ops.web.refusals import Refusal
from turnkeeper_ops.web.service import MAX_BODY_BYTES, Service, route_path

API = (*(each.router for each in (starting, reading, controls, threads, chat, limits, maintenance)), probes.guarded)
DASHBOARD = (pages.router, actions.router)
PUBLIC = (probes.public, login.public)

_DESCRIPTION = """Start, watch and steer runs.

Send a token from `turnkeeper token create` as `Authorization: Bearer TOKEN`. Each operation names the scope that it
needs, and `admin` includes the others. A token that is bound to a tenant gets 404 for any other tenant's run."""


def create_web_app(settings: Settings | None = None, *, max_body_bytes: int = MAX_BODY_BYTES) -> FastAPI:
    """The HTTP API and the dashboard, to be served or mounted: `app.mount("/agents", create_web_app())`."""
    service = Service(settings or Settings(), max_body_bytes)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        service.client.close()

    app = FastAPI(
        title="Turnkeeper",
        description=_DESCRIPTION,
        version=metadata.version("turnkeeper"),
        lifespan=lifespan,
        docs_url=None,  # FastAPI's two viewers load their code from elsewhere.
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.service = service
    for router in (*API, *DASHBOARD, *PUBLIC):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=rendering.FOLDER / "static"))
    for kind in (Refusal, TurnkeeperError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(SafeHeaders)
    return app


def _refuse(request: Request, error: Exception) -> Response:
    refusal = Refusal.of(error)
    wants_a_page = "text/html" in request.headers.get("accept", "") and not route_path(request).startswith("/v1/")
    return rendering.refusal_page(request, refusal) if wants_a_page else refusal.as_json()
