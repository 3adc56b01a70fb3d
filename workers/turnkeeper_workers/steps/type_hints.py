"""The types that a function's annotations give to values which have been through JSON."""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Callable
from typing import Any

from pydantic import PydanticUserError

from turnkeeper.encoding import list_adapter


def resolved(function: Callable[..., Any], annotation: Any) -> Any:
    """One of a function's annotations, evaluated by itself. Raises `NameError` if its module lacks a name."""
    if annotation is inspect.Parameter.empty:
        return Any
    while isinstance(function, functools.partial):
        function = function.func
    names = getattr(inspect.unwrap(function), "__globals__", {})
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, names, include_extras=True)["it"]


def result_type(function: Callable[..., Any]) -> Any:
    """What the function says that it returns, as far as JSON can make that. Otherwise `Any`."""
    try:
        shape = (
            function if inspect.isclass(function) else resolved(function, inspect.signature(function).return_annotation)
        )
        return only(shape, can_be_json)
    except (NameError, AttributeError, TypeError, ValueError):
        return Any


def only(shape: Any, is_wanted: Callable[[Any], bool]) -> Any:
    """The wanted members of a union, or `Any` if that leaves no value."""
    is_union = typing.get_origin(shape) in (typing.Union, types.UnionType)
    members = tuple(filter(is_wanted, typing.get_args(shape) if is_union else [shape]))
    return typing.Union[members] if members else Any  # noqa: UP007


@functools.cache
def can_be_json(shape: Any) -> bool:
    try:
        list_adapter(shape).rebuild(raise_errors=True)
    except (PydanticUserError, NameError):
        return False
    return True
