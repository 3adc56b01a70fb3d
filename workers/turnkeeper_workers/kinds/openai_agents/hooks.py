"""The user's lifecycle hooks, for a run that the SDK begins anew in each turn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from agents.lifecycle import AgentHooksBase, RunHooksBase

from turnkeeper_workers.kinds.openai_agents.graph import AnyAgent


def for_a_turn(hooks: Any, agent: AnyAgent, on_answer: Callable[[], None], *, has_started: bool) -> Any:
    """The run's hooks. The start of an agent that has started in an earlier turn is not announced again."""
    users = hooks or RunHooksBase()
    own = _forwarding(users, RunHooksBase())

    async def on_agent_end(*arguments: Any) -> None:
        on_answer()
        await users.on_agent_end(*arguments)

    own.on_agent_end = on_agent_end
    if has_started:
        del own.on_agent_start
        if agent.hooks:
            agent.hooks = _forwarding(agent.hooks, AgentHooksBase())
            del vars(agent.hooks)["on_start"]
    return own


def _forwarding(hooks: Any, silent: Any) -> Any:
    vars(silent).update({name: getattr(hooks, name) for name in dir(silent) if name.startswith("on_")})
    return silent
