"""A scripted model, so that the examples need no API key. `--model` puts a real one in its place."""

from collections.abc import AsyncIterator

from pydantic_ai import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, FunctionModel


def calling(*calls: tuple[str, dict]) -> FunctionModel:
    """Makes these tool calls, one a turn, and then repeats the last thing that it was told."""

    def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        turn = sum(isinstance(message, ModelResponse) for message in messages)
        if turn < len(calls):
            return ModelResponse([ToolCallPart(*calls[turn])])
        return ModelResponse([TextPart(f"Noted: {messages[-1].parts[-1].content}")])

    async def stream(messages: list[ModelMessage], info: AgentInfo) -> AsyncIterator:
        [part] = respond(messages, info).parts
        if isinstance(part, ToolCallPart):
            yield {0: DeltaToolCall(part.tool_name, part.args_as_json_str())}
        else:
            for letter in part.content:
                yield letter

    return FunctionModel(respond, stream_function=stream, model_name="scripted")
