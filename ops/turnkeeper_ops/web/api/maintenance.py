"""The routes that delete runs."""

from turnkeeper_ops.web.api import guard, shapes
from turnkeeper_ops.web.api.shapes import RunId
from turnkeeper_ops.web.caller import Admin, FleetAdmin

router = guard.router("Upkeep")


@router.delete("/runs/{id}")
def erase_run(caller: Admin, id: RunId) -> shapes.Deleted:
    """Delete a run that has ended, with all below it."""
    return shapes.Deleted(runs=caller.client.erase(caller.visible(id)))


@router.delete("/tenants/{tenant:path}")
def erase_tenant(caller: FleetAdmin, tenant: str) -> shapes.Deleted:
    """Delete a tenant's runs, tokens and limit. The token must not be bound to a tenant."""
    return shapes.Deleted(runs=caller.client.erase_tenant(tenant))


@router.post("/prune")
def prune_runs(caller: FleetAdmin, body: shapes.Prune) -> shapes.Deleted:
    """Delete each tree whose runs all ended this long ago. The token must not be bound to a tenant."""
    return shapes.Deleted(runs=caller.client.prune(body.older_than, dry_run=body.dry_run))
