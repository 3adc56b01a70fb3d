"""`Client` for asyncio. Statements run in a thread; waiting holds none."""

from __future__ import annotations

import asyncio
import builtins
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self, Unpack

from pydantic import PrivateAttr

from turnkeeper import starts, waiting
from turnkeeper.client import NO_RESULT, Client
from turnkeeper.model import Event, RunInfo, Status
from turnkeeper.settings import Settings

if TYPE_CHECKING:
    from pydantic_ai import ModelMessage
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

    from turnkeeper.store.sessions import AppSession


class AsyncClient:
    """The same methods as `Client`, to be awaited."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._sync = Client(settings)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await asyncio.to_thread(self._sync.close)

    async def start(
        self,
        name: str,
        prompt: starts.Prompt = None,
        *,
        session: AsyncSession | AsyncConnection | AppSession | None = None,
        **options: Unpack[starts.StartOptions],
    ) -> AsyncRun:
        def start_in(session: Any) -> RunInfo:
            return self._sync.start(name, prompt, session=session, **options)

        if session is not None and hasattr(session, "run_sync"):
            await asyncio.to_thread(self._sync._database.check_schema)
            return self._handle(await session.run_sync(start_in))
        return await self._run(start_in, session)

    async def get(self, run_id: str) -> AsyncRun:
        return await self._run(self._sync.get, run_id)

    async def list(
        self,
        *,
        status: Status | str | None = None,
        name: str | None = None,
        tenant: str | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> builtins.list[AsyncRun]:
        found = await asyncio.to_thread(
            self._sync.list, status=status, name=name, tenant=tenant, before=before, limit=limit
        )
        return [self._handle(run) for run in found]

    async def wait(self, run_id: str, timeout: float | None = None) -> AsyncRun:
        wait = waiting.Wait(self._sync._database, run_id, timeout)
        with self._woken_by(wait.run_id) as woken:
            while (run := await asyncio.to_thread(wait.look)) is None:
                await _until(woken, wait.patience)
        return self._handle(run)

    async def result(self, run_id: str, timeout: float | None = None, *, output_type: Any = Any) -> Any:
        return waiting.output_of(await self.wait(run_id, timeout), output_type)

    async def events(self, run_id: str, *, after: int = 0, follow: bool = False) -> AsyncIterator[Event]:
        reader = waiting.Reader(self._sync._database, run_id, after, follow)
        with self._woken_by(reader.run_id) as woken:
            while not reader.done:
                page = await asyncio.to_thread(reader.page)
                for event in page:
                    yield event
                if not (page or reader.done):
                    await _until(woken, waiting.LOOK_AGAIN_SECONDS)

    async def messages(self, run_id: str) -> builtins.list[ModelMessage]:
        return await asyncio.to_thread(self._sync.messages, run_id)

    async def cancel(self, run_id: str) -> AsyncRun:
        return await self._run(self._sync.cancel, run_id)

    async def pause(self, run_id: str) -> AsyncRun:
        return await self._run(self._sync.pause, run_id)

    async def resume(
        self, run_id: str, *, result: Any = NO_RESULT, repeat: bool = False, request: str | None = None
    ) -> AsyncRun:
        return await self._run(self._sync.resume, run_id, result=result, repeat=repeat, request=request)

    async def retry(self, run_id: str) -> AsyncRun:
        return await self._run(self._sync.retry, run_id)

    async def _run(self, method: Callable[..., RunInfo], *args: Any, **kwargs: Any) -> AsyncRun:
        return self._handle(await asyncio.to_thread(method, *args, **kwargs))

    def _handle(self, info: RunInfo) -> AsyncRun:
        run = AsyncRun.model_construct(**vars(info))
        run._client = self
        return run

    @contextmanager
    def _woken_by(self, run_id: str) -> Iterator[asyncio.Event]:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed around a reader that was never finished.
                loop.call_soon_threadsafe(woken.set)

        with self._sync._changes.subscribed(run_id, wake):
            yield woken


async def _until(woken: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(woken.wait(), seconds)
    woken.clear()


class AsyncRun(RunInfo):
    """The same fields and methods as `Run`, to be awaited."""

    _client: AsyncClient = PrivateAttr()

    async def refresh(self) -> Self:
        return self._become(await self._client.get(self.id))

    async def wait(self, timeout: float | None = None) -> Self:
        return self._become(await self._client.wait(self.id, timeout))

    async def result(self, timeout: float | None = None, *, output_type: Any = Any) -> Any:
        return waiting.output_of(await self.wait(timeout), output_type)

    def events(self, *, after: int = 0, follow: bool = False) -> AsyncIterator[Event]:
        return self._client.events(self.id, after=after, follow=follow)

    async def messages(self) -> list[ModelMessage]:
        return await self._client.messages(self.id)

    async def cancel(self) -> Self:
        return self._become(await self._client.cancel(self.id))

    async def pause(self) -> Self:
        return self._become(await self._client.pause(self.id))

    async def resume(self, *, result: Any = NO_RESULT, repeat: bool = False, request: str | None = None) -> Self:
        return self._become(await self._client.resume(self.id, result=result, repeat=repeat, request=request))

    async def retry(self) -> Self:
        return self._become(await self._client.retry(self.id))
