"""The scripted model, which logs what it is shown.

It is the transport of OpenAI's real client, and not a server, so that it freezes and dies with the worker that asks.
"""

import asyncio
import json

import httpx2

from support.probe import Probe
from support.provider import chunks_of, completion, event_stream

from ..words import answer_in, digest, new_token, tokens_in

NAME, URL, KEY = "gpt-4o", "http://scripted.invalid/v1", "scripted"
log = Probe()


def http_client():
    return httpx2.AsyncClient(transport=httpx2.MockTransport(_respond))


async def _respond(request):
    if (log.folder / "provider-down").exists():
        log.note("refusal", "")
        return httpx2.Response(503, json={"error": {"message": "The scripted provider is down."}})
    body, token = json.loads(request.content), new_token()
    script, shown = _read(body["messages"])
    turn = len(shown["said"]) + 1
    # A message that comes during the answer is answered in a round that the script does not have.
    plan = script["turns"][turn - 1] if turn <= len(script["turns"]) else {"seconds": 0, "calls": []}
    log.note("request", script["label"], turn=turn, token=token, invites=plan.get("invites", False), **shown)
    where = {"label": script["label"], "turn": turn, "response": token}
    calls = [_tool_call(call | where | {"place": place}) for place, call in enumerate(plan["calls"])]
    message = {"role": "assistant", "content": f"answer {token}"} | ({"tool_calls": calls} if calls else {})
    *_, reply = completion(message, NAME)
    if body.get("stream"):
        pieces = _stream(chunks_of(reply), plan["seconds"])
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=pieces)
    await asyncio.sleep(plan["seconds"])
    return httpx2.Response(200, json=reply)


def _read(messages):
    """The last prompt that is a script, and what the request shows of its run and of the runs before it."""
    heard, said, results, saw, before = [], [], [], {}, None
    for message in messages:
        content = message.get("content") or ""
        for text in [content] if isinstance(content, str) else [part.get("text", "") for part in content]:
            if message["role"] == "user" and text.startswith('{"label"'):
                script, before, said, results, saw = json.loads(text), said[-1] if said else None, [], [], {}
                heard.append(script["label"])
            elif message["role"] == "assistant" and text:
                said.append(answer_in(text))
                saw = {}
            elif message["role"] == "tool":
                results += tokens_in(text, "result")
                saw[message["tool_call_id"]] = " ".join(tokens_in(text, "result"))
            heard += tokens_in(text, "message")
    shown = {"heard": heard, "before": before, "said": said, "history": digest(said, sorted(results))}
    return script, shown | {"saw": [saw[call_id] for call_id in sorted(saw)]}


def _tool_call(call):
    function = {"name": call["tool"], "arguments": json.dumps({"call": json.dumps(call)})}
    return {"id": f"call_{call['response'][-8:]}_{call['place']}", "type": "function", "function": function}


async def _stream(chunks, seconds):
    """It halts in the middle of its text."""
    yield event_stream(chunks[:2], end=b"")[2]
    await asyncio.sleep(seconds)
    yield event_stream(chunks[2:])[2]
