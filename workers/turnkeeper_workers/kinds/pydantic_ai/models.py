"""An agent's models: which they are, and keeping their connections open between turns."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from pydantic_ai.agent import AbstractAgent
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from turnkeeper_workers.steps.run_resources import RunResources

AnyAgent = AbstractAgent[Any, Any]


class Connections:
    """An agent that is entered without its toolsets, so that only its model's client stays open."""

    def __init__(self, agent: AnyAgent) -> None:
        self._agent = agent

    async def keep_open(self, resources: RunResources) -> None:
        # A turn that needs what failed meets the same error. One that names another model does not.
        with suppress(Exception):
            await resources.share("The model", self)

    async def __aenter__(self) -> None:
        with self._agent.override(toolsets=[]):
            await self._agent.__aenter__()

    async def __aexit__(self, *error: Any) -> None:
        await self._agent.__aexit__(*error)


def leaf_models(model: Model) -> list[Model]:
    if isinstance(model, FallbackModel):
        return [leaf for each in model.models for leaf in leaf_models(each)]
    return leaf_models(model.wrapped) if isinstance(model, WrapperModel) else [model]
