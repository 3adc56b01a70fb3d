"""Between the SDK's items and the transcript."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from turnkeeper import attachments
from turnkeeper.encoding import dumps
from turnkeeper.errors import InvalidInput
from turnkeeper.transcript import Message
from turnkeeper_workers.steps import conversation
from turnkeeper_workers.steps.conversation import Part

Item = dict[str, Any]


def as_messages(items: Iterable[Any]) -> list[Message]:
    return conversation.messages_of(_parts(items))


def text_of(items: Iterable[Item]) -> str:
    return "".join(part["content"] for part in _parts(items) if part["part_kind"] == "text")


def calls_in(items: Iterable[Item]) -> list[Item]:
    return [item for item in items if item.get("type") == "function_call"]


def rename_reused_ids(calls: Iterable[Item], history: Iterable[Any]) -> None:
    """The SDK would take a call of an earlier run with the same id for this one, and could not resume its state."""
    taken = {item.get("call_id") for item in history}
    for call in calls:
        if call["call_id"] in taken:
            call["call_id"] = next(it for number in count(2) if (it := f"{call['call_id']}_{number}") not in taken)


def arguments_of(call: Item) -> Any:
    """For a person to see."""
    try:
        return json.loads(call.get("arguments") or "{}")
    except ValueError:
        return call["arguments"]


def of_prompt(prompt: str | list[Any]) -> Item:
    return {
        "content": prompt if isinstance(prompt, str) else [*map(_content, attachments.pieces_of(prompt))],
        "role": "user",
    }


def of_start(given: Mapping[str, Any]) -> list[Item]:
    return [of_prompt(given["prompt"])] if "prompt" in given else []


def of_messages(messages: Iterable[Message]) -> list[Item]:
    """Thinking is left out: a provider takes back only its own."""
    items: list[Item] = []
    for part in (part for message in messages for part in message["parts"] if part["part_kind"] != "thinking"):
        match part:
            case {"part_kind": "tool-call", "tool_call_id": call_id, "tool_name": name, "args": args}:
                items.append(
                    {"type": "function_call", "call_id": call_id, "name": name, "arguments": _text(args or {})}
                )
            case {"part_kind": "tool-return" | "retry-prompt", "tool_name": str(), "tool_call_id": call_id}:
                items.append({"type": "function_call_output", "call_id": call_id, "output": _text(part["content"])})
            case {"part_kind": "user-prompt", "content": content}:
                items.append(of_prompt(content))
            case {"part_kind": "text" | "system-prompt" | "retry-prompt" as kind, "content": content}:
                role = {"text": "assistant", "system-prompt": "system"}.get(kind, "user")
                items.append({"content": _text(content), "role": role})
            case _:
                raise InvalidInput(f"The OpenAI Agents SDK has no item for a {part['part_kind']} part. Leave it out.")
    return items


def _parts(items: Iterable[Item]) -> Iterator[Part]:
    """A hosted tool's items have no part. They stay in the SDK's own state."""
    names: dict[str, str] = {}
    for item in items:
        match item:
            case {"type": "function_call", "call_id": call_id}:
                names[call_id] = item["name"]
                yield conversation.call_part(item["name"], item["arguments"], call_id)
            case {"type": "function_call_output", "call_id": call_id}:
                yield conversation.result_part(names.get(call_id, ""), item["output"], call_id)
            case {"type": "reasoning"} if thought := _joined(item.get("summary") or item.get("content") or []):
                yield conversation.text_part(thought, is_thinking=True)
            case {"role": "assistant", "content": content}:
                yield conversation.text_part(_joined(content))
            case {"role": "user", "content": list(content)}:
                yield conversation.prompt_part([*map(_shown, content)])
            case {"role": role, "content": content}:
                yield conversation.prompt_part(_joined(content), is_system=role != "user")


def _joined(content: str | list[Item]) -> str:
    return content if isinstance(content, str) else "".join(it.get("text") or it.get("refusal") or "" for it in content)


def _shown(piece: Item) -> Any:
    if url := piece.get("image_url") or piece.get("file_data") or piece.get("file_url"):
        return attachments.of_url(url) | ({"kind": "image-url"} if "image_url" in piece and url[:5] != "data:" else {})
    return piece.get("text", f"[{piece.get('type')}]")


def _content(piece: Any) -> Item:
    if isinstance(piece, str):
        return {"type": "input_text", "text": piece}
    if (url := attachments.url_of(piece)) is None:
        raise InvalidInput(f"The OpenAI Agents SDK has no item for a {piece['kind']}. Give a file's bytes or its URL.")
    if attachments.is_image(piece):
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    if url.startswith("data:"):
        return {"type": "input_file", "file_data": url, "filename": attachments.name_of(piece)}
    return {"type": "input_file", "file_url": url}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)
