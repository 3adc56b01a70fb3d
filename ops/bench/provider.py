"""A scripted model behind OpenAI's chat API. It stands for the provider, so its CPU counts for no contestant."""

import asyncio
import json
import re
import socket
import sys
import time
import uuid
from contextlib import closing, suppress
from typing import Any

from script import Script, answer_to, token_due
from scripted import DEPS, MODEL

Json = dict[str, Any]

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


async def main(descriptor: str) -> None:
    server = await asyncio.start_server(_serve, sock=socket.socket(fileno=int(descriptor)), backlog=4096)
    await server.serve_forever()


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            await _answer(json.loads(await reader.readexactly(int(_LENGTH.search(head)[1]))), writer)


async def _answer(request: Json, writer: asyncio.StreamWriter) -> None:
    instructions, prompt, *rest = request["messages"]
    if instructions["content"] != DEPS.instructions:
        _send(writer, "400 Bad Request", {"error": {"message": "The instructions were not made from the deps."}})
        return
    pages = [message["content"] for message in rest if message["role"] == "tool"]
    turn, script = len(pages) + 1, Script.parse(prompt["content"])
    await script.think(turn)
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": MODEL}
    usage = {"prompt_tokens": 500 * turn, "completion_tokens": 20, "total_tokens": 500 * turn + 20}
    if request.get("stream"):
        await _stream(writer, head | {"object": "chat.completion.chunk"}, usage, script)
        return
    if turn < script.turns:
        function = {"name": "fetch", "arguments": json.dumps({"page": turn})}
        call = {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
        message, reason = {"content": None, "tool_calls": [call]}, "tool_calls"
    else:
        message, reason = {"content": answer_to(sum(map(len, pages)))}, "stop"
    choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": reason}
    _send(writer, "200 OK", head | {"object": "chat.completion", "choices": [choice], "usage": usage})


def _send(writer: asyncio.StreamWriter, status: str, body: Json) -> None:
    text = json.dumps(body)
    writer.write(
        f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(text)}\r\n\r\n{text}".encode()
    )


async def _stream(writer: asyncio.StreamWriter, head: Json, usage: Json, script: Script) -> None:
    def event(data: str) -> bytes:
        return f"{len(data) + 8:x}\r\ndata: {data}\n\n\r\n".encode()

    def delta(change: Json, reason: str | None = None) -> bytes:
        return event(json.dumps(head | {"choices": [{"index": 0, "delta": change, "finish_reason": reason}]}))

    writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
    writer.write(delta({"role": "assistant", "content": ""}))
    began = time.time()
    for number in range(script.tokens):
        due = began + number / script.TOKENS_A_SECOND
        await asyncio.sleep(due - time.time())
        writer.write(delta({"content": token_due(due)}))
    totals = event(json.dumps(head | {"choices": [], "usage": usage}))
    writer.write(delta({}, "stop") + totals + event("[DONE]") + b"0\r\n\r\n")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
