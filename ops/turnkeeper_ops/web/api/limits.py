"""The routes for fleet-wide limits."""

from typing import Annotated

from fastapi import Path

from turnkeeper.store.fleet import overview
from turnkeeper_ops.web.api import guard, shapes
from turnkeeper_ops.web.caller import FleetAdmin, Reader

router = guard.router("Limits")


@router.get("/limits")
def list_limits(caller: Reader) -> shapes.Limits:
    """The limits and cooldowns in force. A token that is bound to a tenant gets only the one on that tenant."""
    with caller.service.database.connect() as connection:
        return shapes.Limits(items=overview.limits_for(connection, caller.token.tenant))


@router.put("/limits/{subject:path}")
def set_limit(
    caller: FleetAdmin, subject: Annotated[str, Path(examples=["agent:auditor"])], body: shapes.Rules
) -> shapes.Limits:
    """Replace a subject's limit, and end its cooldown. `{}` lifts it. The token must not be bound to a tenant."""
    caller.client.set_limit(subject, **body.given())
    return list_limits(caller)
