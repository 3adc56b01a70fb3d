"""An agent's models: which they are, and keeping their connections open between turns."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from pydantic_ai import ModelResponse
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from turnkeeper_workers.steps.run_resources import RunResources

AnyAgent = AbstractAgent[Any, Any]

NEEDS_FINISH_REASON = "openai_chat_streaming_requires_finish_reason"
_MODELS = "pydantic_ai.models."
_WITH_FINISH_REASONS = {"openai", "anthropic", "google", "groq", "mistral"}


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


def client_of(model: Model) -> Any:
    return model.provider.client if model.provider else None


def broke_off(model: Model, response: ModelResponse) -> bool:
    """Pydantic AI takes the end of a stream's bytes for the end of the answer, and fills in `stop`."""
    if response.state != "complete" or response.finish_reason not in (None, "stop"):
        return False
    answering = (each for each in leaf_models(model) if each.provider and each.system == response.provider_name)
    return "finish_reason" not in (response.provider_details or {}) and any(map(_sends_finish_reasons, answering))


def _sends_finish_reasons(model: Model) -> bool:
    apis = {each.__module__.split(".")[2] for each in type(model).__mro__ if each.__module__.startswith(_MODELS)}
    is_promised = bool(apis & _WITH_FINISH_REASONS) and "snowflake" not in apis
    return bool(model.profile.get(NEEDS_FINISH_REASON, is_promised))


def leaf_models(model: Model) -> list[Model]:
    if isinstance(model, FallbackModel):
        return [leaf for each in model.models for leaf in leaf_models(each)]
    return leaf_models(model.wrapped) if isinstance(model, WrapperModel) else [model]
