"""What a supervisor and a monitor ask."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from turnkeeper import TurnkeeperError
from turnkeeper.store.db import schema
from turnkeeper_ops.web.api import guard
from turnkeeper_ops.web.caller import FleetReader
from turnkeeper_ops.web.refusals import Error, Refusal
from turnkeeper_ops.web.service import service_of

public = APIRouter(tags=["Probes"], generate_unique_id_function=guard.operation_id)
guarded = guard.router("Probes", prefix="")


class Health(BaseModel):
    ok: bool


@public.head("/health", include_in_schema=False)
@public.get("/health")
async def health() -> Health:
    """Whether the process is alive. It does not ask the database."""
    return Health(ok=True)


@public.head("/ready", include_in_schema=False)
@public.get("/ready", responses={503: {"model": Error, "description": "It is not."}})
def ready(request: Request) -> Health:
    """Whether the database answers, and has this version's schema."""
    try:
        # Not the check that is made once: another version may have migrated since.
        schema.check(service_of(request).database)
    except TurnkeeperError as error:
        raise Refusal.unavailable(error) from None
    return Health(ok=True)


@guarded.get("/metrics", response_class=PlainTextResponse)
def metrics(caller: FleetReader) -> Response:
    """The fleet's metrics, for Prometheus. The token must not be bound to a tenant."""
    from turnkeeper_ops.metrics import render

    body, content_type = render(caller.service.database)
    return Response(body, headers={"Content-Type": content_type})
