"""What the registry knows of Pydantic AI."""

from __future__ import annotations

import inspect
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, ValidationError

from turnkeeper import Run, kinds
from turnkeeper.encoding import typed
from turnkeeper_workers.kinds.adapter import Adapter, Cached, ModelUse
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.pydantic_ai import checkpoints, replay, versions
from turnkeeper_workers.kinds.pydantic_ai.models import AnyAgent, Connections, client_of, leaf_models
from turnkeeper_workers.kinds.pydantic_ai.turn import AgentTurn
from turnkeeper_workers.steps.event_loops import Loops
from turnkeeper_workers.steps.turn import Steps


class PydanticAIAdapter(Adapter):
    kind = kinds.AGENT
    format = checkpoints.FORMAT
    takes = frozenset(
        {"prompt", "deps", "history", "state", "workspace", "model", "model_settings", "usage_limits"}
        | {"max_turns", "stream", "chat", "answer_timeout"}
    )
    upgrade = staticmethod(checkpoints.upgrade)
    check = staticmethod(versions.check)
    plain_run = staticmethod(replay.plain_run)

    def __init__(self, loops: Loops, *, is_traced: bool) -> None:
        super().__init__(loops, is_traced=is_traced)
        self._connections: dict[int, Connections] = {}

    @staticmethod
    def name_of(agent: AnyAgent) -> str | None:
        return agent.name

    @staticmethod
    def models_of(agent: AnyAgent) -> list[ModelUse]:
        if isinstance(agent.model, str | None):
            return [ModelUse(agent.model)] if agent.model else []
        leaves = [ModelUse(each.model_id, client_of(each)) for each in leaf_models(agent.model)]
        return leaves if leaves[0].name == agent.model.model_id else [ModelUse(agent.model.model_id), *leaves]

    @staticmethod
    def output_of(agent: AnyAgent, output: Any) -> Any:
        """The first of the agent's output types that fits. What an output function made stays a JSON value."""
        spec: Any = agent.output_type
        spec = getattr(spec, "outputs", spec)
        for each in spec if isinstance(spec, list | tuple) else [spec]:
            shape = getattr(each, "output", each) if not isinstance(each, type) else each
            if not inspect.isroutine(shape):
                with suppress(PydanticUserError, ValidationError, TypeError):
                    return typed(shape, output)
        return output

    def begin(self, config: AgentConfig, steps: Steps, cached: Cached) -> AgentTurn:
        connections = self._connections.setdefault(id(config.agent), Connections(config.agent))
        return AgentTurn(config, steps, cached, connections, self.loops, self.is_traced)

    def may_have_steps(self, checkpoint: dict[str, Any]) -> bool:
        return bool(checkpoint) and "request" not in checkpoint

    @staticmethod
    def report(run: Run) -> dict[str, Any]:
        return {"output": run.output, "messages": replay.comparable(run.messages())}
