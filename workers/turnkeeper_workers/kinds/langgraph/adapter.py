"""What the registry knows of LangGraph."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from langchain_core.messages import AnyMessage
from pydantic import ValidationError

from turnkeeper import Run, kinds
from turnkeeper.encoding import typed
from turnkeeper_workers.kinds.adapter import Adapter, Cached, ModelUse
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.langgraph import models, nodes, replay
from turnkeeper_workers.kinds.langgraph.saver import Graph
from turnkeeper_workers.kinds.langgraph.turn import FORMAT, GraphTurn
from turnkeeper_workers.steps.event_loops import Loops
from turnkeeper_workers.steps.history import History
from turnkeeper_workers.steps.turn import Steps


class LangGraphAdapter(Adapter):
    kind = kinds.AGENT
    format = FORMAT
    takes = frozenset({"prompt", "input", "deps", "history", "state", "max_turns", "stream", "chat", "answer_timeout"})
    plain_run = staticmethod(replay.plain_run)

    def __init__(self, loops: Loops, *, is_traced: bool) -> None:
        super().__init__(loops, is_traced=is_traced)
        self._copies: dict[AgentConfig, Graph] = {}

    @staticmethod
    def name_of(agent: Graph) -> str | None:
        return None if agent.name == "LangGraph" else agent.name  # That is every graph's default.

    @staticmethod
    def models_of(agent: Graph) -> list[ModelUse]:
        return models.shown_by(node for _, node in nodes.leaves(agent))

    @staticmethod
    def output_of(agent: Graph, output: Any) -> Any:
        """Its messages are messages again. The rest of the state stays JSON values."""
        with suppress(LookupError, TypeError, ValidationError):
            return output | {"messages": typed(list[AnyMessage], output["messages"])}
        return output

    def begin(self, config: AgentConfig, steps: Steps, cached: Cached) -> GraphTurn:
        if config not in self._copies:
            self._copies[config] = nodes.durable(config.agent)
        if steps.recording:
            replay.play_back(steps.recording)
        cached.history = History.load(steps, cached.history, FORMAT)
        return GraphTurn(config, self._copies[config], steps, cached.history)

    @staticmethod
    def report(run: Run) -> dict[str, Any]:
        return {"output": replay.comparable(run.output)}
