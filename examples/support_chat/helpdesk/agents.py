import os

from pydantic_ai import Agent

from helpdesk import scripted
from helpdesk.models import Order
from turnkeeper_workers import current_call

support = Agent(
    os.environ.get("HELPDESK_MODEL") or scripted.model,
    name="support",
    instructions="You help the customers of a shop with their orders. Be brief.",
)


def own_orders():
    """The view has set the tenant, so neither the browser nor the model can claim another customer's."""
    return Order.objects.filter(customer__username=current_call().tenant).order_by("pk")


@support.tool_plain
def list_orders() -> str:
    """The customer's orders."""
    return ", ".join(f"{it.pk} is {it.item}{' (refunded)' * it.is_refunded}" for it in own_orders()) or "None"


@support.tool_plain(requires_approval=True)
async def refund(order: int) -> str:
    """Refund an order."""
    found = await own_orders().filter(pk=order).aupdate(is_refunded=True)
    return f"Order {order} is refunded." if found else f"There is no order {order}."
