"""LangChain's messages to and from the one form of a transcript."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)

from turnkeeper import attachments
from turnkeeper.encoding import dumps
from turnkeeper.errors import InvalidInput
from turnkeeper.transcript import Message
from turnkeeper_workers.steps import conversation
from turnkeeper_workers.steps.conversation import Part

_MEDIA = ("image", "audio", "video")


def of_state(state: Any) -> list[BaseMessage]:
    """Empty if the graph keeps no `messages`, or something else under that name."""
    found = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", None)
    try:
        return convert_to_messages(found) if isinstance(found, list | tuple) else []
    except (ValueError, NotImplementedError, KeyError, TypeError):
        return []


def pending_calls(state: Any) -> list[dict[str, Any]]:
    """Those of the latest response that have no result, or those that were sent to a ToolNode."""
    if isinstance(state, list) and all(isinstance(it, dict) and it.get("type") == "tool_call" for it in state):
        return state
    answered = set()
    for message in reversed(of_state(state)):
        if isinstance(message, AIMessage):
            return [dict(call) for call in message.tool_calls if call["id"] not in answered]
        answered.add(getattr(message, "tool_call_id", None))
    return []


def to_transcript(messages: list[BaseMessage]) -> list[Message]:
    return conversation.messages_of(part for message in messages for part in _parts(message))


def from_transcript(history: list[Message]) -> list[BaseMessage]:
    """Thinking is left out, since only the provider that wrote it takes it back."""
    found: list[BaseMessage] = []
    for message in history:
        parts = [part for part in message["parts"] if part["part_kind"] != "thinking"]
        found += [_response(parts)] if message["kind"] == "response" else map(_request, parts)
    return found


def prompt(content: Any) -> HumanMessage:
    if isinstance(content, str):
        return HumanMessage(content)
    return HumanMessage([*map(_block, attachments.pieces_of(content))])


def _block(piece: str | attachments.Piece) -> dict[str, Any]:
    """One of LangChain's standard content blocks."""
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if attachments.url_of(piece) is None:
        raise InvalidInput(f"A graph has no equal of a {piece['kind']} in a message. Give a file's bytes or its URL.")
    media_type = attachments.media_type_of(piece)
    sort = "image" if attachments.is_image(piece) else media_type.partition("/")[0]
    block = {"type": sort} if sort in _MEDIA else {"type": "file", "extras": {"filename": attachments.name_of(piece)}}
    source = {"base64": attachments.base64_of(piece)} if "data" in piece else {"url": piece["url"]}
    return block | source | {"mime_type": media_type}


def _content(message: BaseMessage) -> Any:
    """Its text, or a list if it has files."""
    blocks: list[Any] = [] if isinstance(message.content, str) else message.content_blocks
    pieces = [piece for piece in map(_piece, blocks) if piece]
    return str(message.text) if all(isinstance(piece, str) for piece in pieces) else pieces


def _piece(block: dict[str, Any]) -> str | attachments.Piece | None:
    if "base64" in block:
        return attachments.of_base64(block["base64"], block.get("mime_type"))
    return attachments.of_url(block["url"], block.get("mime_type")) if "url" in block else block.get("text")


def _parts(message: BaseMessage) -> Iterator[Part]:
    if isinstance(message, ToolMessage):
        yield conversation.result_part(message.name or "", message.content, message.tool_call_id)
    elif not isinstance(message, AIMessage):
        yield conversation.prompt_part(_content(message), is_system=isinstance(message, SystemMessage))
    else:
        for block in message.content_blocks:
            if block["type"] == "reasoning" and block.get("reasoning"):
                yield conversation.text_part(block["reasoning"], is_thinking=True)
        calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
        if message.text or not calls:
            yield conversation.text_part(str(message.text))
        yield from (conversation.call_part(call["name"] or "", call["args"], call["id"] or "") for call in calls)


def _response(parts: list[Part]) -> AIMessage:
    calls, texts = [], []
    for part in parts:
        if part["part_kind"] == "tool-call":
            args = json.loads(part["args"] or "{}") if isinstance(part["args"], str) else part["args"] or {}
            calls.append({"name": part["tool_name"], "args": args, "id": part["tool_call_id"]})
        elif part["part_kind"] == "text":
            texts.append(part["content"])
        else:
            raise _no_equal(part)
    return AIMessage("\n\n".join(texts), tool_calls=calls)


def _request(part: Part) -> BaseMessage:
    kind, content = part["part_kind"], part.get("content")
    text = content if isinstance(content, str) else dumps(content)
    if kind == "user-prompt":
        return prompt(content)
    if kind == "system-prompt":
        return SystemMessage(text)
    if kind not in ("tool-return", "retry-prompt"):
        raise _no_equal(part)
    if part.get("tool_name") is None:
        return HumanMessage(text)
    status = "success" if kind == "tool-return" and part.get("outcome", "success") == "success" else "error"
    return ToolMessage(text, name=part["tool_name"], tool_call_id=part["tool_call_id"], status=status)


def _no_equal(part: Part) -> InvalidInput:
    return InvalidInput(f"A graph has no equal of the {part['part_kind']} part in message_history. Leave it out.")
