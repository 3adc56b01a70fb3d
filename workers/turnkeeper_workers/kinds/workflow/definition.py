"""`@workflow` and `Continue`."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar, overload

from turnkeeper.errors import InvalidInput
from turnkeeper.starts import check_name
from turnkeeper_workers.steps import type_hints

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Continue(Generic[T]):
    """Return this from a workflow to end the turn. The next begins with `input`, and with no steps."""

    input: T = None  # type: ignore[assignment]


class Workflow(Generic[P, T]):
    """Calling it calls its function, whose steps then belong to the caller."""

    def __init__(self, function: Callable[P, Awaitable[T]], name: str | None) -> None:
        self.function, self.name = function, name or getattr(function, "__name__", "")
        if not inspect.iscoroutinefunction(function):
            raise InvalidInput(f'The workflow "{self.name}" must be `async def`. Its steps may be sync.')
        check_name(self.name)
        self._signature = inspect.signature(function)
        self.parameter = next(iter(self._signature.parameters.values()), None)
        try:
            self._signature.bind(*[None] * bool(self.parameter))
        except TypeError:
            raise InvalidInput(
                f'The workflow "{self.name}" must take one positional argument, or none. '
                "Put its inputs together in a dataclass or a Pydantic model."
            ) from None
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]:
        return self.function(*args, **kwargs)

    @functools.cached_property
    def input_type(self) -> Any:
        return self._type("input", self.parameter.annotation if self.parameter else None)

    @functools.cached_property
    def output_type(self) -> Any:
        return self._type("output", self._signature.return_annotation)

    def _type(self, what: str, annotation: Any) -> Any:
        """Not before its first use, since a class may be defined below the function."""
        try:
            shape = type_hints.resolved(self.function, annotation)
        except NameError as error:
            raise InvalidInput(
                f'The {what} of the workflow "{self.name}" has a type that its module lacks: {error}.'
            ) from None
        shape = type_hints.only(shape, lambda each: (typing.get_origin(each) or each) is not Continue)
        if not type_hints.can_be_json(shape):
            raise InvalidInput(
                f'The {what} of the workflow "{self.name}" is stored as JSON, from which {shape!r} cannot be made. '
                "Use JSON values, dataclasses or Pydantic models."
            )
        return shape


@overload
def workflow(function: Callable[P, Awaitable[T]], /) -> Workflow[P, T]: ...
@overload
def workflow(*, name: str | None = None) -> Callable[[Callable[P, Awaitable[T]]], Workflow[P, T]]: ...
def workflow(function: Any = None, /, *, name: str | None = None) -> Any:
    """Make an async function durable. It is registered like an agent, under its own name unless `name` gives one."""
    if isinstance(function, str):
        raise InvalidInput(f"A workflow's name is a keyword: @workflow(name={function!r})")
    return functools.partial(Workflow, name=name) if function is None else Workflow(function, name)
