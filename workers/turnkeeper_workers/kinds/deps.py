"""Turns the JSON deps of a start into what the agent's tools get."""

from __future__ import annotations

import asyncio
import inspect
import typing
from collections.abc import Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncContextDecorator,
    AsyncExitStack,
    ContextDecorator,
)
from functools import cache
from typing import Any

from pydantic import PydanticUserError, ValidationError

from turnkeeper.encoding import typed
from turnkeeper.errors import InvalidInput
from turnkeeper.starts import explain


async def open_deps(factory: Callable[..., Any] | None, shape: Any, data: Any, stack: AsyncExitStack) -> Any:
    """Without a factory, they are validated as `shape`."""
    if factory is None:
        return data if shape in (type(None), object) else _validated(shape, data)
    arguments = [_validated(each, data) for each in _first_parameter(factory)]
    if inspect.iscoroutinefunction(factory):
        return await factory(*arguments)
    made = await asyncio.to_thread(factory, *arguments)
    # Only what a decorated generator returns is entered: a client that is a context manager too may be shared.
    if isinstance(made, AsyncContextDecorator) and isinstance(made, AbstractAsyncContextManager):
        return await stack.enter_async_context(made)
    if isinstance(made, ContextDecorator) and isinstance(made, AbstractContextManager):
        deps = await asyncio.to_thread(made.__enter__)
        stack.push_async_exit(lambda *error: asyncio.to_thread(made.__exit__, *error))
        return deps
    return made


def end_with_the_turn(factory: Callable[..., Any] | None) -> bool:
    """Whether the deps come from a context manager."""
    inner = inspect.unwrap(factory) if factory else None
    return inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)


@cache
def _first_parameter(factory: Callable[..., Any]) -> list[Any]:
    """Its type, or nothing for a factory that takes no argument."""
    parameters = list(inspect.signature(factory, eval_str=True).parameters.values())[:1]
    return [typing.Any if each.annotation is each.empty else each.annotation for each in parameters]


def _validated(shape: Any, data: Any) -> Any:
    try:
        try:
            return typed(shape, data)
        except ValidationError:
            if data is not None:
                raise
            return typed(shape, {})  # No deps were given, and every field may have a default.
    except PydanticUserError:
        raise InvalidInput(
            f"{getattr(shape, '__name__', shape)} cannot be made from JSON. "
            "Give the worker a factory that builds it: AgentConfig(agent, deps=make_deps)"
        ) from None
    except ValidationError as error:
        raise InvalidInput(
            f"The run's deps are not a valid {getattr(shape, '__name__', shape)}: {explain(error, skip=1)}. "
            "Start it again with the right deps."
        ) from None
