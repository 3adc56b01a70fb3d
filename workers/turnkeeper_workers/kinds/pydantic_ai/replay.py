"""Records a plain run's model responses and plays them back, so that a test pays once and compares like with like."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from pydantic_ai import (
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    ModelSettings,
    RunContext,
    UsageLimits,
)
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel

from turnkeeper.encoding import digest, dumps, plain, typed
from turnkeeper.starts import Prompt, StartOptions, agent_run
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.deps import open_deps
from turnkeeper_workers.kinds.pydantic_ai import versions
from turnkeeper_workers.steps.recording import Recording, without_ids

_VARYING = {"timestamp", "request_timestamp", "duration", "run_id", "conversation_id", "enqueue_id", "history_digest"}


def comparable(messages: list[ModelMessage]) -> list[Any]:
    """Messages as JSON values, without the fields that differ between any two runs."""

    def steady(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in _VARYING}

    data = without_ids(plain(messages, "The history", ModelMessagesTypeAdapter))
    return [steady(message) | {"parts": [steady(part) for part in message["parts"]]} for message in data]


@dataclass
class Replay(AbstractCapability[Any]):
    """A request is known by its agent, its prompt and its step. The first of each reaches the model."""

    recording: Recording
    ctx: RunContext[Any] | None = None

    async def for_run(self, ctx: RunContext[Any]) -> Replay:
        return Replay(self.recording)

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        self.ctx = ctx
        if not versions.WRAPS_MODELS:
            request_context.model = self.get_wrapper_model(request_context.model)
        return request_context

    def get_wrapper_model(self, model: Model) -> Model:
        return _Replaying(model, self)


class _Replaying(WrapperModel):
    def __init__(self, wrapped: Model, replay: Replay) -> None:
        super().__init__(wrapped)
        self._replay = replay

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        ctx, recording = self._replay.ctx, self._replay.recording
        assert ctx and ctx.agent
        key = f"{ctx.run_step:06} {digest(ascii((ctx.agent.name, ctx.prompt, self.model_id)))}"
        tools = [tool.name for tool in model_request_parameters.function_tools]
        sent = {"messages": comparable(messages), "tools": tools}
        recording.note(key, f'In request {ctx.run_step} of "{ctx.agent.name}"', sent)
        if recording.response(key) is None:
            response = await super().request(messages, model_settings, model_request_parameters)
            recording.keep_response(key, plain([response], "The response", ModelMessagesTypeAdapter))
        [replayed] = ModelMessagesTypeAdapter.validate_json(dumps(recording.response(key)))
        assert isinstance(replayed, ModelResponse)
        return replayed

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        response = await self.request(messages, model_settings, model_request_parameters)
        yield versions.stream_of(response, model_request_parameters)


async def plain_run(
    config: AgentConfig, prompt: Prompt, options: StartOptions, supplied: Callable[[str], Any], recording: Recording
) -> dict[str, Any]:
    """`agent.run()`, with every call approved."""
    given = json.loads(agent_run("plain", prompt, **options).records["input"])

    def decide(ctx: RunContext[Any], deferred: DeferredToolRequests) -> DeferredToolResults:
        results = {call.tool_call_id: supplied(call.tool_name) for call in deferred.calls}
        return deferred.build_results(approve_all=True, calls=results)

    async with AsyncExitStack() as stack:
        result = await config.agent.run(
            prompt,
            deps=await open_deps(config.deps, config.agent.deps_type, given.get("deps"), stack),
            message_history=options.get("message_history"),
            model=options.get("model"),
            model_settings=options.get("model_settings"),
            usage_limits=typed(UsageLimits, given.get("usage_limits", {"request_limit": 250})),
            capabilities=[Replay(recording), HandleDeferredToolCalls(decide)],
        )
    return {"output": plain(result.output, "The output"), "messages": comparable(result.all_messages())}
