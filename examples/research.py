"""A tool that delegates to children and waits for them all.

turnkeeper run examples/research.py:lead "Compare the brokers"
"""

import asyncio

from pydantic_ai import Agent
from scripted import calling

from turnkeeper_workers import run_child

lead = Agent(calling(("research", {"topics": ["Redis", "Valkey", "RabbitMQ"]})), name="lead")
researcher = Agent(calling(), name="researcher")


@lead.tool_plain
async def research(topics: list[str]) -> list[str]:
    """Have each topic researched."""
    results = await asyncio.gather(*(run_child(researcher, topic) for topic in topics))
    return [result.output for result in results]
