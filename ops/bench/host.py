"""A peer's worker process. It answers calls that come as lines of JSON on an inherited socket."""

import asyncio
import importlib
import json
import socket
import sys
import traceback


async def main(name: str, url: str, descriptor: str) -> None:
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=int(descriptor)))

    async def answer(number: int, verb: str, argument: str) -> None:
        try:
            reply = [number, await verbs[verb](argument), None]
        except Exception:
            reply = [number, None, traceback.format_exc()[-4000:]]
        writer.write(json.dumps(reply).encode() + b"\n")

    async with importlib.import_module(f"contestants.{name}").serve(url) as verbs, asyncio.TaskGroup() as calls:
        writer.write(b"ready\n")
        async for line in reader:
            calls.create_task(answer(*json.loads(line)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
