"""An answer as the events of Anthropic's Messages API, which Claude Code and OpenCode speak here."""

import json
from collections.abc import Iterator
from uuid import uuid4

from real_agents.steps import CACHE_READ, CACHE_WRITE, OUTPUT, UNCACHED, Answer, Call, Say, Shell, Write


def events(answer: Answer, tools: set[str]) -> Iterator[dict]:
    usage = {
        "input_tokens": UNCACHED,
        "cache_read_input_tokens": CACHE_READ,
        "cache_creation_input_tokens": CACHE_WRITE,
        "output_tokens": 1,  # As with the real API, the true figure comes last.
    }
    message = {"id": f"msg_{uuid4().hex[:8]}", "type": "message", "role": "assistant", "model": "scripted"}
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": usage}}
    for index, (block, delta) in enumerate(_blocks(answer, tools)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if isinstance(answer, Say) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT}}
    yield {"type": "message_stop"}


def _blocks(answer: Answer, tools: set[str]) -> Iterator[tuple[dict, dict]]:
    claude = "bash" not in tools and "read" not in tools
    match answer:
        case Say(text):
            yield _text(text)
        case Shell(command, saying):
            if saying:
                yield _text(saying)
            yield _call("Bash" if claude else "bash", {"command": command})
        case Write(path, content) if claude:
            yield _call("Write", {"file_path": path, "content": content})
        case Write(path, content):
            yield _call("write", {"filePath": path, "content": content})
        case Call(tool, arguments):
            yield _call(tool, arguments)


def _text(text: str) -> tuple[dict, dict]:
    return {"type": "text", "text": ""}, {"type": "text_delta", "text": text}


def _call(tool: str, arguments: dict) -> tuple[dict, dict]:
    block = {"type": "tool_use", "id": f"toolu_{uuid4().hex[:8]}", "name": tool, "input": {}}
    return block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
