"""Starts a streamed run through the HTTP API and reads it. It stands for a browser, so it does as little as it can."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator
from contextlib import closing
from dataclasses import asdict

import scripted
from script import Piece, Script

_LENGTH = re.compile(r"content-length: *(\d+)", re.IGNORECASE)


async def stream(port: int, token: str, script: Script) -> list[Piece]:
    async def request(line: str, body: str = "") -> str:
        headers = f"host: 127.0.0.1:{port}\r\nauthorization: Bearer {token}\r\ncontent-type: application/json"
        writer.write(f"{line} HTTP/1.1\r\n{headers}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        if head.split()[1] not in ("200", "201"):
            raise RuntimeError(f"{line} was answered with {head}")
        return head

    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with closing(writer):
        start = {"name": scripted.NAME, "prompt": script.prompt, "deps": asdict(scripted.DEPS), "stream": True}
        head = await request("POST /v1/runs", json.dumps(start))
        run = json.loads(await reader.readexactly(int(_LENGTH.search(head)[1])))
        await request(f"GET /v1/runs/{run['id']}/events/stream")
        pieces, last = [], None
        async for line in _lines(reader):
            if line.startswith(b"data:") and (last := json.loads(line[5:]))["type"] == "text.delta":
                pieces.append(Piece(time.time(), last["data"]["text"]))
    if not last or last["type"] != "run.completed":
        raise RuntimeError(f"A stream ended with {last}.")
    return pieces


async def _lines(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    """Of a chunked body."""
    rest = b""
    while size := int(await reader.readline(), 16):
        *lines, rest = (rest + (await reader.readexactly(size + 2))[:-2]).split(b"\n")
        for line in lines:
            yield line
