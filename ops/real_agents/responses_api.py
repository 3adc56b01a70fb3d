"""An answer as the events of OpenAI's Responses API, which Codex speaks."""

import json
from collections.abc import Iterator
from uuid import uuid4

from real_agents.steps import CACHE_READ, CACHE_WRITE, OUTPUT, UNCACHED, Answer, Call, Say, Shell, Write


def events(answer: Answer) -> Iterator[dict]:
    response = {"id": f"resp_{uuid4().hex[:8]}", "model": "scripted"}
    yield {"type": "response.created", "response": response}
    for index, item in enumerate(_items(answer)):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    taken = UNCACHED + CACHE_READ + CACHE_WRITE
    usage = {
        "input_tokens": taken,
        "input_tokens_details": {"cached_tokens": CACHE_READ, "cache_write_tokens": CACHE_WRITE},
        "output_tokens": OUTPUT,
        "output_tokens_details": {"reasoning_tokens": OUTPUT // 4},
        "total_tokens": taken + OUTPUT,
    }
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def _items(answer: Answer) -> Iterator[dict]:
    match answer:
        case Say(text):
            yield _text(text)
        case Shell(command, saying):
            if saying:
                yield _text(saying)
            yield _call("exec_command", {"cmd": command, "login": False})
        case Write(path, content):
            # Codex takes a shell command of this form for its patch tool.
            added = "".join(f"+{line}\n" for line in content.splitlines())
            patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch"
            yield _call("exec_command", {"cmd": f"apply_patch <<'PATCH'\n{patch}\nPATCH", "login": False})
        case Call(tool, arguments):
            yield _call(tool, arguments)


def _text(text: str) -> dict:
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "id": f"msg_{uuid4().hex[:8]}", "role": "assistant", "content": content}


def _call(tool: str, arguments: dict) -> dict:
    call = f"call_{uuid4().hex[:8]}"
    return {"type": "function_call", "call_id": call, "name": tool, "arguments": json.dumps(arguments)}
