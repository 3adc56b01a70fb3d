"""What the registry knows of the OpenAI Agents SDK."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from agents import Agent
from pydantic import PydanticUserError, ValidationError

from turnkeeper import kinds
from turnkeeper.encoding import typed
from turnkeeper_workers.kinds.adapter import Adapter, Cached, ModelUse
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.openai_agents import graph, models, replay
from turnkeeper_workers.kinds.openai_agents.snapshot import FORMAT
from turnkeeper_workers.kinds.openai_agents.turn import AgentTurn
from turnkeeper_workers.steps.history import History
from turnkeeper_workers.steps.turn import Steps


class OpenAIAgentsAdapter(Adapter):
    kind = kinds.AGENT
    format = FORMAT
    takes = frozenset(
        {"prompt", "deps", "history", "state", "model", "model_settings"}
        | {"max_turns", "stream", "chat", "answer_timeout"}
    )
    has_run_options = True
    plain_run = staticmethod(replay.plain_run)

    @staticmethod
    def name_of(agent: graph.AnyAgent) -> str | None:
        return agent.name if isinstance(agent, Agent) else None  # A RealtimeAgent has no turns.

    @staticmethod
    def models_of(agent: graph.AnyAgent) -> list[ModelUse]:
        team = graph.reachable(agent, through_tools=True)
        return [ModelUse(models.name_of(each.model), models.client_of(each.model)) for each in team]

    @staticmethod
    def output_of(agent: graph.AnyAgent, output: Any) -> Any:
        """As the first output type that fits: the agent's own, or that of one it may have handed off to."""
        for each in graph.reachable(agent):
            with suppress(PydanticUserError, ValidationError, TypeError):
                return typed(getattr(each.output_type, "output_type", each.output_type) or str, output)
        return output

    def begin(self, config: AgentConfig, steps: Steps, cached: Cached) -> AgentTurn:
        cached.history = History.load(steps, cached.history, FORMAT)
        return AgentTurn(config, steps, cached.history)
