"""Runs with the clients' methods attached."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from pydantic import PrivateAttr

from turnkeeper import waiting
from turnkeeper.budget import Budget
from turnkeeper.model import Event, RunInfo

if TYPE_CHECKING:
    from pydantic_ai import ModelMessage

    from turnkeeper.async_client import AsyncClient
    from turnkeeper.client import Client
    from turnkeeper.starts import Prompt


class Run(RunInfo):
    """A run's fields as last read, with the client's methods for it. Those that read the run update the fields."""

    _client: Client = PrivateAttr()

    def refresh(self) -> Self:
        return self._become(self._client.get(self.id))

    def wait(self, timeout: float | None = None) -> Self:
        return self._become(self._client.wait(self.id, timeout))

    def result(self, timeout: float | None = None, *, output_type: Any = Any) -> Any:
        return waiting.output_of(self.wait(timeout), output_type)

    def events(self, *, after: int = 0, follow: bool = False) -> Iterator[Event]:
        return self._client.events(self.id, after=after, follow=follow)

    def messages(self) -> list[ModelMessage]:
        return self._client.messages(self.id)

    def logs(self, *, follow: bool = False) -> Iterator[str]:
        return self._client.logs(self.id, follow=follow)

    def report(self) -> dict[str, Any]:
        return self._client.report(self.id)

    def merge(self, *, by: str | None = None) -> Run:
        return self._client.merge(self.id, by=by)

    def rework(self, note: str, *, by: str | None = None) -> Run:
        return self._client.rework(self.id, note, by=by)

    def skip(self, job: str | None = None, *, reason: str | None = None, by: str | None = None) -> Run:
        return self._client.skip(self.id, job, reason=reason, by=by)

    def cancel(self, *, by: str | None = None) -> list[str]:
        ended = self._client.cancel(self.id, by=by)
        self.refresh()
        return ended

    def pause(self, *, by: str | None = None) -> Self:
        return self._become(self._client.pause(self.id, by=by))

    def resume(self, *, budget: Budget | None = None, by: str | None = None) -> Self:
        return self._become(self._client.resume(self.id, budget=budget, by=by))

    def retry(self, *, keep_work: bool = False, by: str | None = None) -> Self:
        return self._become(self._client.retry(self.id, keep_work=keep_work, by=by))

    def approve(
        self, *, request: str | None = None, args: Mapping[str, Any] | None = None, by: str | None = None
    ) -> Self:
        return self._become(self._client.approve(self.id, request=request, args=args, by=by))

    def deny(self, reason: str | None = None, *, request: str | None = None, by: str | None = None) -> Self:
        return self._become(self._client.deny(self.id, reason, request=request, by=by))

    def supply(self, result: Any, *, request: str | None = None, by: str | None = None) -> Self:
        return self._become(self._client.supply(self.id, result, request=request, by=by))

    def send(
        self,
        text: Prompt = None,
        *,
        end: bool = False,
        request: str | None = None,
        by: str | None = None,
        key: str | None = None,
    ) -> Self:
        return self._become(self._client.send(self.id, text, end=end, request=request, by=by, key=key))

    def follow_up(self, prompt: Prompt, *, model: str | None = None, key: str | None = None) -> Run:
        return self._client.follow_up(self.id, prompt, model=model, key=key)

    def fork(self, turn: int, prompt: Prompt = None, *, model: str | None = None, key: str | None = None) -> Run:
        return self._client.fork(self.id, turn, prompt, model=model, key=key)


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

    def logs(self, *, follow: bool = False) -> AsyncIterator[str]:
        return self._client.logs(self.id, follow=follow)

    async def report(self) -> dict[str, Any]:
        return await self._client.report(self.id)

    async def merge(self, *, by: str | None = None) -> AsyncRun:
        return await self._client.merge(self.id, by=by)

    async def rework(self, note: str, *, by: str | None = None) -> AsyncRun:
        return await self._client.rework(self.id, note, by=by)

    async def skip(self, job: str | None = None, *, reason: str | None = None, by: str | None = None) -> AsyncRun:
        return await self._client.skip(self.id, job, reason=reason, by=by)

    async def cancel(self, *, by: str | None = None) -> list[str]:
        ended = await self._client.cancel(self.id, by=by)
        await self.refresh()
        return ended

    async def pause(self, *, by: str | None = None) -> Self:
        return self._become(await self._client.pause(self.id, by=by))

    async def resume(self, *, budget: Budget | None = None, by: str | None = None) -> Self:
        return self._become(await self._client.resume(self.id, budget=budget, by=by))

    async def retry(self, *, keep_work: bool = False, by: str | None = None) -> Self:
        return self._become(await self._client.retry(self.id, keep_work=keep_work, by=by))

    async def approve(
        self, *, request: str | None = None, args: Mapping[str, Any] | None = None, by: str | None = None
    ) -> Self:
        return self._become(await self._client.approve(self.id, request=request, args=args, by=by))

    async def deny(self, reason: str | None = None, *, request: str | None = None, by: str | None = None) -> Self:
        return self._become(await self._client.deny(self.id, reason, request=request, by=by))

    async def supply(self, result: Any, *, request: str | None = None, by: str | None = None) -> Self:
        return self._become(await self._client.supply(self.id, result, request=request, by=by))

    async def send(
        self,
        text: Prompt = None,
        *,
        end: bool = False,
        request: str | None = None,
        by: str | None = None,
        key: str | None = None,
    ) -> Self:
        return self._become(await self._client.send(self.id, text, end=end, request=request, by=by, key=key))

    async def follow_up(self, prompt: Prompt, *, model: str | None = None, key: str | None = None) -> AsyncRun:
        return await self._client.follow_up(self.id, prompt, model=model, key=key)

    async def fork(
        self, turn: int, prompt: Prompt = None, *, model: str | None = None, key: str | None = None
    ) -> AsyncRun:
        return await self._client.fork(self.id, turn, prompt, model=model, key=key)
