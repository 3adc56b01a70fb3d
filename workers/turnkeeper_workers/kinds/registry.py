"""The frameworks whose objects can be registered, and the adapter of each."""

from __future__ import annotations

import pkgutil
import sys
from functools import cache

from turnkeeper.errors import InvalidInput
from turnkeeper_workers.kinds.adapter import Adapter

_ADAPTERS = {
    "turnkeeper_workers.kinds.workflow.definition:Workflow": "workflow.adapter:WorkflowAdapter",
    "pydantic_ai.agent:AbstractAgent": "pydantic_ai.adapter:PydanticAIAdapter",
    "agents.agent:AgentBase": "openai_agents.adapter:OpenAIAgentsAdapter",
    "langgraph.pregel:Pregel": "langgraph.adapter:LangGraphAdapter",
}


def find(agent: object) -> type[Adapter] | None:
    """It imports no framework: whoever has made an object of one has done that.

    An application may have a package `agents` of its own.
    """
    for shape, adapter in _ADAPTERS.items():
        module, _, name = shape.partition(":")
        if isinstance(agent, getattr(sys.modules.get(module), name, ())):
            return _imported(adapter)
    return None


@cache
def _imported(adapter: str) -> type[Adapter]:
    return pkgutil.resolve_name(f"{__package__}.{adapter}")  # type: ignore[no-any-return]


def adapter_of(agent: object) -> type[Adapter]:
    if (adapter := find(agent)) is None:
        raise InvalidInput(f"Expected an Agent, a compiled graph or a @workflow, and got a {type(agent).__name__}.")
    return adapter
