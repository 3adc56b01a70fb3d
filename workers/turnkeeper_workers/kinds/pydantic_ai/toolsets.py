"""Gives each run its own MCP sessions, and makes those and its other stateful toolsets last from turn to turn."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import AbstractToolset, CombinedToolset, RunContext, WrapperToolset
from pydantic_ai.capabilities import AbstractCapability

from turnkeeper_workers.kinds.pydantic_ai import versions
from turnkeeper_workers.kinds.pydantic_ai.versions import DynamicToolset
from turnkeeper_workers.steps import mcp
from turnkeeper_workers.steps.run_resources import RunResources

Toolset = AbstractToolset[Any]


@dataclass
class Keeper:
    resources: RunResources
    shared: Sequence[Any]
    """The toolsets whose session all runs use."""
    only_sessions: bool = False
    """The other toolsets may hold something that ends with the turn, and are made anew with it."""
    is_per_step: bool = False
    """A factory chooses the toolsets at each step, so the run goes on with one only if it is chosen again."""

    def keep(self, toolset: Toolset, place: str = "0") -> Toolset:
        """The same toolset, in which each part that has to last is looked up among the run's resources."""
        if self._is_shared(toolset) or _is_mcp(toolset) or (_has_state(toolset) and not self.only_sessions):
            is_the_users_own = self.is_per_step and getattr(toolset, "is_running", False)
            return toolset if is_the_users_own and not self._is_shared(toolset) else _Kept(toolset, self, place)
        if isinstance(toolset, DynamicToolset):
            return _with_factory(toolset, lambda made: replace(self, is_per_step=True).keep(made, place))
        if isinstance(toolset, CombinedToolset):
            parts = [self.keep(each, f"{place}.{at}") for at, each in enumerate(toolset.toolsets)]
            return toolset if _are_same(parts, toolset.toolsets) else replace(toolset, toolsets=parts)
        if isinstance(toolset, WrapperToolset):
            owner = getattr(toolset, "capability", None)
            is_remade = isinstance(owner, AbstractCapability) and type(owner).for_run is not AbstractCapability.for_run
            inner = (replace(self, only_sessions=True) if is_remade else self).keep(toolset.wrapped, place)
            return toolset if inner is toolset.wrapped else replace(toolset, wrapped=inner)
        return toolset

    async def open(self, toolset: Toolset, place: str, ctx: RunContext[Any]) -> list[Toolset]:
        """A list of one, in which each step puts the toolset that it has made of the last."""

        async def make() -> AbstractAsyncContextManager[list[Toolset]]:
            own = self._with_own_sessions(toolset)
            return _entered(await own.for_run(ctx), self._is_shared)

        name = f"{type(toolset).__name__} {place}"
        if self._is_shared(toolset):
            return [await self.resources.share(name, toolset, _is_alive)]
        source = toolset if self.is_per_step else None
        return await self.resources.hold(name, make, lambda held: _is_alive(held[0]), source)

    def _with_own_sessions(self, toolset: Toolset) -> Toolset:
        made: list[Toolset] = []

        def own_of_a_factory(found: Toolset) -> Toolset:
            if not made or made[0] is not found:
                made[:] = found, found if getattr(found, "is_running", False) else self._with_own_sessions(found)
            return made[1]

        def own(leaf: Toolset) -> Toolset:
            if isinstance(leaf, DynamicToolset):
                return _with_factory(leaf, own_of_a_factory)
            return _unconnected_copy(leaf) if _is_mcp(leaf) and not self._is_shared(leaf) else leaf

        needs_copies = any(_is_mcp(leaf) or isinstance(leaf, DynamicToolset) for leaf in _leaves(toolset))
        return toolset.visit_and_replace(own) if needs_copies else toolset

    def _is_shared(self, toolset: Toolset) -> bool:
        return any(toolset is each for each in self.shared)


@dataclass
class _Kept(WrapperToolset[Any]):
    """The run's resources have entered what it wraps, and will leave it."""

    keeper: Keeper
    place: str
    held: list[Toolset] | None = None

    async def for_run(self, ctx: RunContext[Any]) -> Toolset:
        held = await self.keeper.open(self.wrapped, self.place, ctx)
        return replace(self, wrapped=held[0], held=held)

    async def for_run_step(self, ctx: RunContext[Any]) -> Toolset:
        # Some versions of Pydantic AI do not call `for_run` on what a factory returns.
        self.held = self.held or await self.keeper.open(self.wrapped, self.place, ctx)
        self.wrapped = self.held[0] = await self.held[0].for_run_step(ctx)
        return self

    async def get_tools(self, ctx: RunContext[Any]) -> Any:
        return await (self.wrapped.get_tools(ctx) if self.held else (await self.for_run_step(ctx)).get_tools(ctx))

    async def __aenter__(self) -> _Kept:
        return self

    async def __aexit__(self, *_: Any) -> None:
        return None


def _has_state(toolset: Toolset) -> bool:
    """Whether a plain run would make or open it once."""
    if isinstance(toolset, DynamicToolset):
        return not toolset.per_run_step
    methods = (type(toolset).for_run, type(toolset).__aenter__)
    return not all(each.__module__.startswith(("pydantic_ai.", "turnkeeper_workers.")) for each in methods)


def _with_factory(toolset: Any, change: Callable[[Toolset], Toolset]) -> Toolset:
    async def factory(ctx: RunContext[Any]) -> Toolset | None:
        made: Any = toolset.toolset_func(ctx)
        made = await made if inspect.isawaitable(made) else made
        return None if made is None else change(made)

    return DynamicToolset(factory, per_run_step=toolset.per_run_step, id=toolset.id)  # type: ignore[no-any-return]


@asynccontextmanager
async def _entered(toolset: Toolset, is_shared: Callable[[Toolset], bool]) -> AsyncIterator[list[Toolset]]:
    clients = [leaf.client for leaf in _leaves(toolset) if _is_mcp(leaf) and not is_shared(leaf)]
    try:
        async with toolset:
            yield [toolset]
    finally:
        for client in clients:
            await client.close()


def _unconnected_copy(toolset: Any) -> Toolset:
    own: Any = copy.copy(toolset)
    own.client = mcp.unconnected_copy(toolset.client)
    # A server's notice that a list has changed would go to the original.
    own.cache_tools = own.cache_resources = own.cache_prompts = False
    versions.forget_session(own)
    return own  # type: ignore[no-any-return]


async def _is_alive(toolset: Toolset) -> bool:
    clients = [leaf.client for leaf in _leaves(toolset) if _is_mcp(leaf) and leaf.is_running]
    return all([await mcp.answers(client.ping) for client in clients if client.is_connected()])


def _is_mcp(toolset: Toolset) -> bool:
    module = sys.modules.get("pydantic_ai.mcp")
    return module is not None and isinstance(toolset, module.MCPToolset)


def _leaves(toolset: Toolset) -> list[Any]:
    leaves: list[Toolset] = []
    toolset.apply(leaves.append)
    return leaves


def _are_same(these: Sequence[object], those: Sequence[object]) -> bool:
    return all(this is that for this, that in zip(these, those, strict=True))
