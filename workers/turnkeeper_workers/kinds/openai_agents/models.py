"""One request to one of the SDK's models, and the stored form of its response."""

from __future__ import annotations

import copy
import json
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

from agents import (
    Model,
    ModelBehaviorError,
    ModelProvider,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
)
from agents.models import get_default_model
from openai import AsyncOpenAI
from openai.types.responses import ResponseCompletedEvent

from turnkeeper.encoding import checked, plain
from turnkeeper.errors import InvalidInput
from turnkeeper_workers.kinds.openai_agents.graph import AnyAgent
from turnkeeper_workers.steps.provider_errors import IncompleteResponse

Response = dict[str, Any]
"""The `id`, `output` and `usage` of a response of the Responses API, and whether the model `goes_on` after it."""

_BROKEN_OFF = ("before receiving a finish_reason", "has no choices", "code='server_error'", "code=server_error")
"""The SDK has one class for these and for a model that misbehaves, which asking again would not mend."""
_NO_CHECKPOINTS = "A response that stops at a checkpoint cannot be resumed here. Turn persistent reasoning off."


def name_of(model: str | Model | None) -> str:
    """As limits and prices know it: `openai:gpt-5`."""
    name = model if isinstance(model, str | None) else str(getattr(model, "model", type(model).__name__))
    if isinstance(model, OpenAIChatCompletionsModel | OpenAIResponsesModel) or (model is name and "/" not in str(name)):
        return f"openai:{name or get_default_model()}"
    return str(name).removeprefix("litellm/").removeprefix("any-llm/").replace("/", ":", 1)


def client_of(model: object) -> AsyncOpenAI | None:
    """The SDK's models have no accessor for the client that they were given, so it is known by its type."""
    return next((each for each in getattr(model, "__dict__", {}).values() if isinstance(each, AsyncOpenAI)), None)


def tokens_of(usage: Any) -> dict[str, int | None]:
    """Nothing if the provider has not counted."""
    if not (usage and (usage.input_tokens or usage.output_tokens)):
        return {}
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": getattr(usage.input_tokens_details, "cached_tokens", None),
        "cache_write_tokens": getattr(usage.input_tokens_details, "cache_write_tokens", None),
    }


def as_event(response: Response) -> ResponseCompletedEvent:
    data: Any = copy.deepcopy(response)
    event = ResponseCompletedEvent.construct(type="response.completed", sequence_number=0, response=data)
    return _going_on(event) if response.get("goes_on") else event


def _going_on(event: ResponseCompletedEvent) -> ResponseCompletedEvent:
    """Marks a text as a progress report, and not the answer."""
    return Model.with_turn_decision(event, end_turn=False)


@dataclass
class Request:
    model: Model
    name: str
    instructions: str | None
    input: Any
    settings: ModelSettings
    rest: tuple[Any, ...]
    options: dict[str, Any]

    async def send(self, write: Callable[[str], None] | None = None) -> Response:
        """It is streamed only if there is something to `write` its text to."""
        if "persistent" in (plain(self.settings.reasoning or {}, "The reasoning").get("experimental") or {}):
            raise InvalidInput(_NO_CHECKPOINTS)
        try:
            if write:
                return await self._stream(write)
            got = await self.model.get_response(
                self.instructions, self.input, self.settings, *self.rest, **self.options
            )
        except ModelBehaviorError as error:
            if any(words in str(error) for words in _BROKEN_OFF):
                raise IncompleteResponse(str(error)) from error
            raise
        except (AttributeError, json.JSONDecodeError) as error:
            # OpenAI's client passes on a body that is no JSON as a text.
            if isinstance(error, AttributeError) and error.name not in ("choices", "output", "usage"):
                raise
            raise IncompleteResponse(
                f"The server of {self.name} answered with something else than a response."
            ) from error
        if getattr(got, "checkpoint_reason", None):
            raise InvalidInput(_NO_CHECKPOINTS)
        return _stored(got.response_id, got.output, got.usage, goes_on=getattr(got, "end_turn", None) is False)

    async def _stream(self, write: Callable[[str], None]) -> Response:
        model, watched = self.model, None
        if isinstance(model, OpenAIChatCompletionsModel) and (client := client_of(model)):
            model, watched = copy.copy(model), _WatchedClient(client, [])
            vars(model).update({name: watched for name, value in vars(model).items() if value is client})
        # Any server but OpenAI's own is not asked for the usage by default, and budgets need it.
        settings = replace(self.settings, include_usage=self.settings.include_usage is not False)
        items, response, goes_on = [], None, False
        async for event in model.stream_response(self.instructions, self.input, settings, *self.rest, **self.options):
            if event.type == "response.output_text.delta":
                write(event.delta)
            elif event.type == "response.output_item.done":
                items.append(event.item)
            elif event.type == "response.completed":
                response = event.response
                goes_on = hasattr(Model, "with_turn_decision") and vars(event) == vars(_going_on(event))
            elif event.type == "response.incomplete":
                raise ModelBehaviorError(f"The response is incomplete: {event.response.incomplete_details}")
            elif event.type == "response.failed" or event.type == "error":
                fault = event if event.type == "error" else event.response.error
                passes = not fault or fault.code in (None, "server_error", "rate_limit_exceeded")
                raise (IncompleteResponse if passes else ModelBehaviorError)(f"The response failed: {fault}")
        if response is None or (watched and not watched.finish_reasons):
            raise IncompleteResponse(f"The stream of {self.name} ended before its response was complete.")
        return _stored(response.id, response.output or items, response.usage, goes_on=goes_on)


def intercept(team: Iterable[AnyAgent], config: RunConfig, respond: Callable[[Request], Any]) -> RunConfig:
    """Have `respond` answer every request of these copies, in a streamed run with the config that is returned."""

    def answering(model: Model, chosen: str | Model | None) -> Model:
        async def stream_response(instructions: Any, input: Any, settings: Any, *rest: Any, **options: Any) -> Any:
            yield as_event(await respond(Request(model, name_of(chosen), instructions, input, settings, rest, options)))

        # A wrapper would hide the model's class, from which the SDK takes default settings and a prompt cache key.
        vars(twin := copy.copy(model))["stream_response"] = stream_response
        return twin

    class Provider(ModelProvider):
        def get_model(self, model_name: str | None) -> Model:
            return answering(config.model_provider.get_model(model_name), model_name)

    for agent in team:
        if isinstance(agent.model, Model):
            agent.model = answering(agent.model, agent.model)
    model = answering(config.model, config.model) if isinstance(config.model, Model) else config.model
    return replace(config, model=model, model_provider=Provider())


def _stored(response_id: str | None, output: Iterable[Any], usage: Any, *, goes_on: bool) -> Response:
    counts = {name: getattr(usage, name, 0) or 0 for name in ("input_tokens", "output_tokens", "total_tokens")}
    details = {name: getattr(usage, name, None) for name in ("input_tokens_details", "output_tokens_details")}
    items = [item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False) for item in output]
    response = {"id": response_id, "output": items, "usage": counts | details, "goes_on": goes_on}
    return dict(checked(response, "The response"))


@dataclass
class _WatchedClient:
    """The SDK demands a finish reason only of api.openai.com, and takes any other stream that ends as complete."""

    client: AsyncOpenAI
    finish_reasons: list[str]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.client, name)

    def with_options(self, **options: Any) -> _WatchedClient:
        return _WatchedClient(self.client.with_options(**options), self.finish_reasons)

    @property
    def chat(self) -> Any:
        return SimpleNamespace(completions=SimpleNamespace(create=self._create))

    async def _create(self, **options: Any) -> AsyncIterator[Any]:
        async def watching(stream: Any) -> AsyncIterator[Any]:
            async with stream:
                async for chunk in stream:
                    self.finish_reasons += [each.finish_reason for each in chunk.choices or () if each.finish_reason]
                    yield chunk

        return watching(await self.client.chat.completions.create(**options))
