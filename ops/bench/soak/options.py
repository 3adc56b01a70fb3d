"""What one soak is to do."""

from collections.abc import Sequence
from dataclasses import dataclass

FRAMEWORKS = ("pydantic_ai", "openai_agents", "langgraph")
WORKFLOW = "workflow"
AGENTS = (*FRAMEWORKS, WORKFLOW)
"""Each is registered under this name."""


@dataclass(frozen=True)
class Options:
    seed: int
    turns: int
    faults: int
    agents: Sequence[str] = AGENTS
    only: Sequence[str] = ()
    """The kinds of fault to deal, if not all."""
    without: Sequence[str] = ()
    upgrade_from: str | None = None
