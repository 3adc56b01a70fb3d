"""Records a plain run's model responses and plays them back, so that a test pays once and compares like with like."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_ai import ModelMessage, ModelMessagesTypeAdapter, ModelResponse, ModelSettings, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel

from turnkeeper.encoding import digest, dumps, plain

_RUN_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
_VARYING = {"timestamp", "request_timestamp", "duration", "run_id", "conversation_id", "enqueue_id", "history_digest"}


def without_ids(data: Any) -> Any:
    return json.loads(_RUN_ID.sub("RUN_ID", dumps(data)))


def comparable(messages: list[ModelMessage]) -> list[Any]:
    """Messages as JSON values, without the fields that differ between any two runs."""

    def steady(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in _VARYING}

    data = without_ids(plain(messages, "The history", ModelMessagesTypeAdapter))
    return [steady(message) | {"parts": [steady(part) for part in message["parts"]]} for message in data]


@dataclass
class Replay(AbstractCapability[Any]):
    """A request is known by its agent, its prompt and its step. The first of each reaches the model."""

    folder: Path
    trial: str
    ctx: RunContext[Any] | None = None

    async def for_run(self, ctx: RunContext[Any]) -> Replay:
        return Replay(self.folder, self.trial)

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        self.ctx = ctx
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
        ctx, folder = self._replay.ctx, self._replay.folder
        assert ctx and ctx.agent
        key = f"{ctx.run_step:06} {digest(ascii((ctx.agent.name, ctx.prompt, self.model_id)))}"
        tools = [tool.name for tool in model_request_parameters.function_tools]
        shown = {
            "agent": ctx.agent.name,
            "turn": ctx.run_step,
            "request": {"messages": comparable(messages), "tools": tools},
        }
        _write(folder / self._replay.trial / key, dumps(shown).encode())
        if not (recording := folder / "responses" / key).exists():
            response = await super().request(messages, model_settings, model_request_parameters)
            _write(recording, ModelMessagesTypeAdapter.dump_json([response]))
        [replayed] = ModelMessagesTypeAdapter.validate_json(recording.read_bytes())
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
        yield CompletedStreamedResponse(response, model_request_parameters=model_request_parameters, replay_events=True)


def requests_of(folder: Path, trial: str) -> dict[str, Any]:
    """What each request of a trial showed the model, in the order of their steps."""
    return {path.name: json.loads(path.read_bytes()) for path in sorted((folder / trial).glob("*"))}


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
