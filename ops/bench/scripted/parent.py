"""The agent under another name, with a tool that first awaits its script's children, one after another."""

from pydantic_ai import RunContext
from turnkeeper_workers import run_child

from script import Script
from scripted import OTHER, Deps, pydantic_agent


async def fetch(context: RunContext[Deps], page: int) -> str:
    """Fetch one page."""
    script = Script(1)
    for number in range(Script.parse(context.prompt).children):
        child = await run_child(pydantic_agent.agent, script.prompt, deps=context.deps, step=f"child {number}")
        script.check(child.output)
    return await context.deps.fetch(page)


agent = pydantic_agent.build_agent(fetch, name=OTHER)
