"""What one turn passes on to the next."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

import agents
from agents import RunResultStreaming, RunState

from turnkeeper.encoding import checked, dumps
from turnkeeper_workers.kinds.adapter import Unreadable
from turnkeeper_workers.kinds.openai_agents import graph, items
from turnkeeper_workers.steps.history import History
from turnkeeper_workers.steps.turn import Steps

FORMAT = "openai-agents/1"


@dataclass
class Snapshot:
    """Where the run stands: between two turns, at a stop for approvals, or with its answer."""

    agent: str
    items: Any
    """The SDK's input. It is kept apart from the state, so that a chat's next run adds only a delta to it."""
    state: dict[str, Any] | None = None
    """The SDK's `RunState`, while its run is under way."""
    has_started: bool = False
    """Whether the hooks have been told of the agent's start."""
    context: dict[str, Any] = field(default_factory=dict)
    shared: list[str] | None = None
    """The fields of the context that all runs share."""
    session: dict[str, Any] | None = None
    """What the session has yet to get."""
    output: Any = None

    @classmethod
    def opening(cls, steps: Steps, history: History, root: graph.AnyAgent) -> Snapshot:
        """A conversation stays with the agent that it was handed to, as long as there is one of that name."""
        before = cls(**(json.loads(history.carried.text) or {"agent": root.name, "items": []}))
        lacking, is_all = history.lacking(steps, lambda: items.as_messages(before.items))
        said = [*([] if is_all else before.items), *items.of_messages(lacking), *items.of_start(steps.given)]
        is_known = any(each.name == before.agent for each in graph.reachable(root))
        return cls(before.agent if is_known else root.name, said, context=before.context)

    @property
    def history(self) -> list[Any]:
        """For a new run of the SDK's. A session brings the conversation itself."""
        return [] if self.session else self.items

    def keep(self, result: RunResultStreaming) -> None:
        result.context_wrapper.context = None  # The SDK would store all of a dict, with its secrets.
        self.state = result.to_state().to_json(context_serializer=lambda _: {})
        del self.state["original_input"]  # There the SDK rewords the assistant's messages.
        self.items = checked(result.input, "The conversation")

    async def restore(self, root: graph.AnyAgent, context: Any) -> RunState[Any]:
        data = (self.state or {}) | {"original_input": self.items}
        try:
            return await RunState.from_json(root, json.loads(dumps(data)), context_override=context)
        except (agents.UserError, ValueError) as error:
            raise Unreadable(f"version {agents.__version__} of the OpenAI Agents SDK says: {error}") from error
