"""A tool that needs a person's approval.

turnkeeper run examples/refunds.py "Refund order 42"
"""

from pydantic_ai import Agent
from scripted import calling

from turnkeeper_workers import UNSAFE_TO_REPEAT

refunds = Agent(calling(("look_up", {"order": 42}), ("refund", {"order": 42, "cents": 1999})), name="refunds")


@refunds.tool_plain
def look_up(order: int) -> str:
    """Say what an order cost."""
    return f"Order {order} cost 1999 cents"


@refunds.tool_plain(requires_approval=True, metadata=UNSAFE_TO_REPEAT)
def refund(order: int, cents: int) -> str:
    """Pay money back."""
    return f"Refunded {cents} cents on order {order}"
