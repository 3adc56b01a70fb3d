"""`Client` for asyncio. Statements run in a thread; waiting holds none."""

from __future__ import annotations

import asyncio
import builtins
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, Unpack

from turnkeeper import following, starts, times, waiting
from turnkeeper.budget import Budget
from turnkeeper.client import Client
from turnkeeper.errors import InvalidInput
from turnkeeper.feed import Follower
from turnkeeper.handles import AsyncRun
from turnkeeper.model import Event, Limit, RunInfo, ThreadInfo, UsageRow
from turnkeeper.plans.orders import PlanOptions
from turnkeeper.plans.reading import PlanSource
from turnkeeper.settings import Settings
from turnkeeper.store.db import app_transactions
from turnkeeper.store.run.filters import Filter

if TYPE_CHECKING:
    from pydantic_ai import ModelMessage
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

    from turnkeeper.store.db.app_transactions import AppSession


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

        if app_transactions.is_djangos(session):
            raise InvalidInput("Django has no async transactions. Use Client in a function under sync_to_async.")
        if session is not None and hasattr(session, "run_sync"):
            await asyncio.to_thread(self._sync._database.check_schema)
            return self._handle(await session.run_sync(start_in))
        return await self._run(start_in, session)

    async def start_plan(
        self, plan: PlanSource, input: str = "", *, parent_id: str | None = None, **options: Unpack[PlanOptions]
    ) -> AsyncRun:
        return await self._run(self._sync.start_plan, plan, input, parent_id=parent_id, **options)

    async def start_driver(
        self,
        repo: str | os.PathLike[str],
        *,
        into: str | None = None,
        test: str | None = None,
        **options: Unpack[PlanOptions],
    ) -> AsyncRun:
        return await self._run(self._sync.start_driver, repo, into=into, test=test, **options)

    async def get(self, run_id: str) -> AsyncRun:
        return await self._run(self._sync.get, run_id)

    async def list(
        self, *, before: str | None = None, limit: int = 50, **wanted: Unpack[Filter]
    ) -> builtins.list[AsyncRun]:
        found = await asyncio.to_thread(self._sync.list, before=before, limit=limit, **wanted)
        return [self._handle(run) for run in found]

    async def threads(
        self, *, tenant: str | None = None, before: str | None = None, limit: int = 50
    ) -> builtins.list[ThreadInfo]:
        return await asyncio.to_thread(self._sync.threads, tenant=tenant, before=before, limit=limit)

    async def thread_messages(self, thread: str, *, tenant: str | None = None) -> builtins.list[ModelMessage]:
        return await asyncio.to_thread(self._sync.thread_messages, thread, tenant=tenant)

    async def wait(self, run_id: str, timeout: float | None = None) -> AsyncRun:
        wait = waiting.Wait(self._sync._database, run_id, timeout)
        with woken_by(self._sync, wait.run_id, woken := asyncio.Event()):
            while (run := await asyncio.to_thread(wait.look)) is None:
                await until_woken(woken, wait.patience)
        return self._handle(run)

    async def result(self, run_id: str, timeout: float | None = None, *, output_type: Any = Any) -> Any:
        return waiting.output_of(await self.wait(run_id, timeout), output_type)

    async def events(self, run_id: str, *, after: int = 0, follow: bool = False) -> AsyncIterator[Event]:
        reader = waiting.Reader(self._sync._database, run_id, after, follow)
        with self._sync._feed.following(reader.run_id, asyncio.Event()) as follower:
            while not reader.done:
                for event in await next_page(reader, follower):
                    yield event

    async def messages(self, run_id: str) -> builtins.list[ModelMessage]:
        return await asyncio.to_thread(self._sync.messages, run_id)

    async def logs(self, run_id: str, *, follow: bool = False) -> AsyncIterator[str]:
        reader = following.LogReader(self._sync._database, run_id, follow)
        while not reader.done:
            if text := await asyncio.to_thread(reader.page):
                yield text
            elif not reader.done:
                await asyncio.sleep(following.POLL_SECONDS)

    async def report(self, run_id: str) -> dict[str, Any]:
        return await asyncio.to_thread(self._sync.report, run_id)

    async def merge(self, run_id: str, *, by: str | None = None) -> AsyncRun:
        return await self._run(self._sync.merge, run_id, by=by)

    async def rework(self, run_id: str, note: str, *, by: str | None = None) -> AsyncRun:
        return await self._run(self._sync.rework, run_id, note, by=by)

    async def skip(
        self, run_id: str, job: str | None = None, *, reason: str | None = None, by: str | None = None
    ) -> AsyncRun:
        return await self._run(self._sync.skip, run_id, job, reason=reason, by=by)

    async def cancel(self, run_id: str, *, by: str | None = None) -> builtins.list[str]:
        return await asyncio.to_thread(self._sync.cancel, run_id, by=by)

    async def pause(self, run_id: str, *, by: str | None = None) -> AsyncRun:
        return await self._run(self._sync.pause, run_id, by=by)

    async def resume(self, run_id: str, *, budget: Budget | None = None, by: str | None = None) -> AsyncRun:
        return await self._run(self._sync.resume, run_id, budget=budget, by=by)

    async def retry(self, run_id: str, *, keep_work: bool = False, by: str | None = None) -> AsyncRun:
        return await self._run(self._sync.retry, run_id, keep_work=keep_work, by=by)

    async def cancel_all(self, *, by: str | None = None, **wanted: Unpack[Filter]) -> builtins.list[str]:
        return await asyncio.to_thread(self._sync.cancel_all, by=by, **wanted)

    async def retry_all(self, *, by: str | None = None, **wanted: Unpack[Filter]) -> builtins.list[str]:
        return await asyncio.to_thread(self._sync.retry_all, by=by, **wanted)

    async def approve(
        self, run_id: str, *, request: str | None = None, args: Mapping[str, Any] | None = None, by: str | None = None
    ) -> AsyncRun:
        return await self._run(self._sync.approve, run_id, request=request, args=args, by=by)

    async def deny(
        self, run_id: str, reason: str | None = None, *, request: str | None = None, by: str | None = None
    ) -> AsyncRun:
        return await self._run(self._sync.deny, run_id, reason, request=request, by=by)

    async def supply(self, run_id: str, result: Any, *, request: str | None = None, by: str | None = None) -> AsyncRun:
        return await self._run(self._sync.supply, run_id, result, request=request, by=by)

    async def send(
        self,
        run_id: str,
        text: starts.Prompt = None,
        *,
        end: bool = False,
        request: str | None = None,
        by: str | None = None,
        key: str | None = None,
    ) -> AsyncRun:
        return await self._run(self._sync.send, run_id, text, end=end, request=request, by=by, key=key)

    async def follow_up(
        self, run_id: str, prompt: starts.Prompt, *, model: str | None = None, key: str | None = None
    ) -> AsyncRun:
        return await self._run(self._sync.follow_up, run_id, prompt, model=model, key=key)

    async def fork(
        self, run_id: str, turn: int, prompt: starts.Prompt = None, *, model: str | None = None, key: str | None = None
    ) -> AsyncRun:
        return await self._run(self._sync.fork, run_id, turn, prompt, model=model, key=key)

    async def set_limit(
        self, subject: str, *, concurrency: int | None = None, rate: str | None = None, hours: str | None = None
    ) -> None:
        await asyncio.to_thread(self._sync.set_limit, subject, concurrency=concurrency, rate=rate, hours=hours)

    async def limits(self) -> builtins.list[Limit]:
        return await asyncio.to_thread(self._sync.limits)

    async def usage(
        self,
        by: str | Sequence[str] = "day",
        *,
        since: times.Duration | datetime = "30d",
        tenant: str | None = None,
        agent: str | None = None,
        model: str | None = None,
    ) -> builtins.list[UsageRow]:
        return await asyncio.to_thread(self._sync.usage, by, since=since, tenant=tenant, agent=agent, model=model)

    async def prune(self, older_than: times.Duration, *, dry_run: bool = False) -> int:
        return await asyncio.to_thread(self._sync.prune, older_than, dry_run=dry_run)

    async def erase(self, run_id: str) -> int:
        return await asyncio.to_thread(self._sync.erase, run_id)

    async def erase_thread(self, thread: str, *, tenant: str | None = None) -> int:
        return await asyncio.to_thread(self._sync.erase_thread, thread, tenant=tenant)

    async def erase_tenant(self, tenant: str) -> int:
        return await asyncio.to_thread(self._sync.erase_tenant, tenant)

    async def _run(self, method: Callable[..., RunInfo], *args: Any, **kwargs: Any) -> AsyncRun:
        return self._handle(await asyncio.to_thread(method, *args, **kwargs))

    def _handle(self, info: RunInfo) -> AsyncRun:
        run = AsyncRun.model_construct(**vars(info))
        run._client = self
        return run


async def next_page(reader: waiting.Reader, follower: Follower[asyncio.Event]) -> list[Event]:
    """It is empty if nothing has happened for a while, and may be so sooner."""
    tail = await follower.wait_async(reader.after, waiting.LOOK_AGAIN_SECONDS) if reader.has_caught_up else None
    return reader.take(tail) if tail else await asyncio.to_thread(reader.page)


def woken_by(client: Client, run_id: str, woken: asyncio.Event) -> AbstractContextManager[None]:
    loop = asyncio.get_running_loop()

    def wake() -> None:
        with suppress(RuntimeError):  # The loop has closed around a wait that was never finished.
            loop.call_soon_threadsafe(woken.set)

    return client._changes.subscribed(run_id, wake)


async def until_woken(woken: asyncio.Event, seconds: float) -> None:
    """It leaves the event clear, for the next wait."""
    with suppress(TimeoutError):
        await asyncio.wait_for(woken.wait(), seconds)
    woken.clear()
