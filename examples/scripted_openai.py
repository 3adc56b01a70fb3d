"""OpenAI's own client, answered by a scripted model, so that the examples need no API key."""

import json
import re

import httpx2
from openai import AsyncOpenAI, OpenAI


def respond(request: httpx2.Request) -> httpx2.Response:
    """Has the words counted in each file that the prompt names, and then reports the results."""
    prompt, *later = json.loads(request.content)["messages"]
    paths = re.findall(r"[\w./-]+\.\w+", prompt["content"])
    counts = [message["content"] for message in later if message["role"] == "tool"]
    if paths and not counts:
        calls = [{"name": "count_words", "arguments": json.dumps({"path": path})} for path in paths]
        said = {"tool_calls": [{"id": str(i), "type": "function", "function": call} for i, call in enumerate(calls)]}
    else:
        found = ", ".join(f"{path}: {count}" for path, count in zip(paths, counts, strict=True))
        said = {"content": f"Words (scripted model, real tool). {found or 'Name a file.'}"}
    choice = {"index": 0, "message": {"role": "assistant", **said}, "finish_reason": "stop"}
    usage = {"prompt_tokens": len(request.content) // 4, "completion_tokens": len(str(said)) // 4}
    return httpx2.Response(200, json={"model": "scripted", "choices": [choice], "usage": usage})


def client() -> OpenAI:
    return OpenAI(api_key="scripted", http_client=httpx2.Client(transport=httpx2.MockTransport(respond)))


def async_client() -> AsyncOpenAI:
    return AsyncOpenAI(api_key="scripted", http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(respond)))
