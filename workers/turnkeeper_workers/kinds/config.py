"""How a worker runs one agent or workflow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

from turnkeeper import times
from turnkeeper.encoding import digest
from turnkeeper.errors import InvalidInput
from turnkeeper.settings import Settings
from turnkeeper.starts import check_name, group_subjects, model_subjects
from turnkeeper_workers.engine.turn import OCCASIONS
from turnkeeper_workers.kinds import registry
from turnkeeper_workers.kinds.adapter import Adapter, ModelUse
from turnkeeper_workers.steps.turn import Limits


@dataclass(frozen=True, eq=False)
class AgentConfig:
    """An agent or a workflow, with options. Give it to `create_app` or `install` in the agent's place.

    `deps` turns the deps of a start into the real ones. It is called for each turn, with the start's deps
    validated as its first parameter's type, and may be async or return a context manager.
    The limits default to the worker's settings of the same names.
    """

    agent: Any
    _: KW_ONLY
    name: str | None = None
    deps: Callable[..., Any] | None = None
    max_turns: int | None = None
    max_retries: int | None = None
    model_timeout: float | None = None
    tool_timeout: float | None = None
    answer_timeout: times.Duration | None = None
    stream: bool = False
    unsafe_to_repeat: Sequence[str] = ()
    """The names of tools whose calls are never started twice."""
    shared_sessions: Sequence[Any] = ()
    """The MCP toolsets or servers whose one session serves all runs on a worker. Any other is opened for each run."""
    groups: Sequence[str] = ()
    hooks: Mapping[str, str] = field(default_factory=dict)
    run_options: Callable[[Any], Mapping[str, Any]] | None = None
    """Turns the deps into further arguments of the framework's own run, such as a session. Called for each turn."""

    def __post_init__(self) -> None:
        if "deps" not in self.adapter.takes and self.deps:
            raise InvalidInput(f"A {self.adapter.kind.name} takes no deps. Let its steps make what they need.")
        if self.run_options is not None and not (self.adapter.has_run_options and callable(self.run_options)):
            raise InvalidInput("run_options is a function of the deps, and only for an agent of the OpenAI Agents SDK.")
        for limit in ("max_turns", "model_timeout", "tool_timeout"):
            if (value := getattr(self, limit)) is not None and value <= 0:
                raise InvalidInput(f"{limit} must be above 0, not {value}.")
        if self.hooks.keys() - set(OCCASIONS) or not all(isinstance(task, str) for task in self.hooks.values()):
            raise InvalidInput(f"hooks maps any of {', '.join(OCCASIONS)} to a Celery task's name, not {self.hooks!r}.")
        if isinstance(names := self.unsafe_to_repeat, str) or not all(isinstance(name, str) for name in names):
            raise InvalidInput(f'unsafe_to_repeat is a list of the names of tools, such as ["pay"], not {names!r:.80}.')
        if not isinstance(shared := self.shared_sessions, list | tuple) or not all(
            isinstance(each, AbstractAsyncContextManager) for each in shared
        ):
            raise InvalidInput("shared_sessions is a list of the agent's own MCP toolsets or servers, not of names.")
        times.optional_seconds(self.answer_timeout, "answer_timeout")
        group_subjects(self.groups)

    @property
    def subjects(self) -> list[str]:
        """What limits can name about this agent's runs, besides its name."""
        uses = self.adapter.models_of(self.agent)
        of_models = {subject for use in uses for subject in model_subjects(use.name)}
        return group_subjects(self.groups) + sorted(of_models) + ([_account(uses)] if uses else [])

    @cached_property
    def adapter(self) -> type[Adapter]:
        return registry.adapter_of(self.agent)

    def limits_for(self, given: Mapping[str, Any], settings: Settings) -> Limits:
        """For a run that was started with these options."""
        return Limits(
            max_turns=given.get("max_turns") or self.max_turns or settings.max_turns,
            max_retries=settings.max_retries if self.max_retries is None else self.max_retries,
            model_timeout=self.model_timeout or settings.model_timeout,
            tool_timeout=self.tool_timeout or settings.tool_timeout,
            answer_timeout=times.optional_seconds(given.get("answer_timeout", self.answer_timeout), "answer_timeout"),
            unsafe_tools=frozenset(self.unsafe_to_repeat),
        )


def _account(uses: Sequence[ModelUse]) -> str:
    """What a 429 cools down. An agent with several keys has an account of its own, since it may do with the others."""
    keys = sorted({use.key for use in uses})
    return f"account:{uses[-1].provider}:{digest(ascii(keys))[:8]}"


def name_among(configs: Mapping[str, AgentConfig], agent: object) -> str:
    """For what takes a name, an agent or a workflow."""
    if isinstance(agent, str):
        return agent
    registered = (name for name, config in configs.items() if config.agent is agent)
    return next(registered, None) or registry.adapter_of(agent).name_of(agent) or ""


def by_name(agents: Iterable[object]) -> dict[str, AgentConfig]:
    configs: dict[str, AgentConfig] = {}
    for each in agents:
        config = each if isinstance(each, AgentConfig) else AgentConfig(each)
        if (name := config.name or config.adapter.name_of(config.agent)) is None:
            raise InvalidInput(
                'Runs find their agent by name, and one has none. Give it one: AgentConfig(it, name="auditor")'
            )
        check_name(name)
        if name in configs and configs[name].agent is not config.agent:
            raise InvalidInput(f'Two agents are named "{name}". Rename one.')
        if name not in configs or config is each:
            configs[name] = config
    return configs
