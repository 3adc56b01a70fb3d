"""How a worker runs one agent."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from pydantic_ai.agent import AbstractAgent

from turnkeeper import times
from turnkeeper.errors import InvalidInput
from turnkeeper.starts import check_name, group_subjects, model_subjects
from turnkeeper_workers.engine.turn import OCCASIONS

AnyAgent = AbstractAgent[Any, Any]


@dataclass(frozen=True, eq=False)
class AgentConfig:
    """An agent with options. Give it to `create_app` or `install` in the agent's place.

    `deps` turns the deps of a start into the real ones. It is called for each turn, with the start's deps
    validated as its first parameter's type, and may be async or return a context manager.
    The limits default to the worker's settings of the same names.
    """

    agent: AnyAgent
    _: KW_ONLY
    name: str | None = None
    deps: Callable[..., Any] | None = None
    max_turns: int | None = None
    max_retries: int | None = None
    model_timeout: float | None = None
    tool_timeout: float | None = None
    answer_timeout: times.Duration | None = None
    stream: bool = False
    groups: Sequence[str] = ()
    hooks: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.agent, AbstractAgent):
            raise InvalidInput(f"Expected a Pydantic AI Agent, and got a {type(self.agent).__name__}.")
        for limit in ("max_turns", "model_timeout", "tool_timeout"):
            if (value := getattr(self, limit)) is not None and value <= 0:
                raise InvalidInput(f"{limit} must be above 0, not {value}.")
        if self.hooks.keys() - set(OCCASIONS) or not all(isinstance(task, str) for task in self.hooks.values()):
            raise InvalidInput(f"hooks maps any of {', '.join(OCCASIONS)} to a Celery task's name, not {self.hooks!r}.")
        times.optional_seconds(self.answer_timeout, "answer_timeout")
        group_subjects(self.groups)

    @property
    def subjects(self) -> list[str]:
        """What limits can name about this agent's runs, besides its name."""
        model = self.agent.model
        return group_subjects(self.groups) + model_subjects(model if isinstance(model, str | None) else model.model_id)


def by_name(agents: Iterable[AnyAgent | AgentConfig]) -> dict[str, AgentConfig]:
    configs: dict[str, AgentConfig] = {}
    for each in agents:
        config = each if isinstance(each, AgentConfig) else AgentConfig(each)
        if (name := config.name or config.agent.name) is None:
            raise InvalidInput(
                'Runs find their agent by name, and one has none. Give it one: Agent(..., name="auditor")'
            )
        check_name(name)
        if name in configs and configs[name].agent is not config.agent:
            raise InvalidInput(f'Two agents are named "{name}". Rename one.')
        if name not in configs or config is each:
            configs[name] = config
    return configs
