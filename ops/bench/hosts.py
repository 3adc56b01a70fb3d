"""Gives a peer as many worker processes as Turnkeeper has. A run costs it one line each way, and no queue."""

import asyncio
import itertools
import json
import os
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import servers
from script import Script

_MAIN = str(Path(__file__).with_name("host.py"))


class Host:
    def __init__(self, pid: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.pid, self._reader, self._writer = pid, reader, writer
        self.calls: dict[int, asyncio.Future[tuple[str, str | None]]] = {}
        self._numbers = itertools.count()

    async def call(self, verb: str, argument: str) -> str:
        reply = self.calls[number := next(self._numbers)] = asyncio.get_running_loop().create_future()
        self._writer.write(json.dumps([number, verb, argument]).encode() + b"\n")
        try:
            result, error = await reply
        finally:
            del self.calls[number]
        if error:
            raise RuntimeError(error)
        return result

    async def listen(self) -> None:
        try:
            async for line in self._reader:
                number, result, error = json.loads(line)
                if number in self.calls and not self.calls[number].done():
                    self.calls[number].set_result((result, error))
        finally:
            for reply in self.calls.values():
                if not reply.done():
                    reply.set_result(("", "The worker has exited."))


class Hosts(list[Host]):
    @property
    def processes(self) -> dict[str, int]:
        return {f"worker {number}": host.pid for number, host in enumerate(self, 1)}

    async def call(self, verb: str, argument: str) -> str:
        return await min(self, key=lambda host: len(host.calls)).call(verb, argument)

    async def run(self, script: Script) -> str:
        return await self.call("run", script.prompt)


@asynccontextmanager
async def start(
    folder: Path, name: str, url: str, count: int, python: str = "python", environment: Mapping[str, str] = os.environ
) -> AsyncIterator[Hosts]:
    hosts = Hosts()
    async with AsyncExitStack() as stack:
        # One after another, since each creates its peer's tables if they are missing.
        for _ in range(count):
            ours, theirs = socket.socketpair()
            with theirs:
                words = (python, _MAIN, name, url, str(theirs.fileno()))
                pid = stack.enter_context(servers.program(folder, environment, *words, pass_fds=[theirs.fileno()]))
            reader, writer = await asyncio.open_connection(sock=ours)
            stack.callback(writer.close)
            if not await asyncio.wait_for(reader.readline(), 120):
                raise RuntimeError(f"A worker of {name} exited as it started.")
            hosts.append(host := Host(pid, reader, writer))
            stack.callback(asyncio.create_task(host.listen()).cancel)
        yield hosts
