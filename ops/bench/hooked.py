"""The benchmark's agent with a hook on its run."""

from pydantic_ai.capabilities import Hooks

from scripted import build_agent


async def before_run(_context: object) -> None:
    pass


agent = build_agent(capabilities=[Hooks(before_run=before_run)])
