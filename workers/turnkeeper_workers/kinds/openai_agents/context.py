"""A run's context. Each turn makes it anew from the deps, so what the run has changed in it is stored."""

from __future__ import annotations

import typing
from collections import deque
from collections.abc import Iterable, MutableMapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from agents import RunContextWrapper
from pydantic import BaseModel, PydanticUserError

from turnkeeper.encoding import typed
from turnkeeper.errors import UnstorableValue
from turnkeeper_workers.kinds.openai_agents import graph
from turnkeeper_workers.steps import values

_SCALARS = (str, bytes, int, float, type(None), date, time, timedelta, Decimal, Enum, PurePath, UUID)
_ABSENT = object()
_WHOLE = ""


def type_of(root: graph.AnyAgent) -> Any:
    """What `Agent[...]` says, or else the first tool that takes a `RunContextWrapper[...]`."""
    team = graph.reachable(root, through_tools=True)
    hints = [getattr(agent, "__orig_class__", None) for agent in team]
    for function in (getattr(tool, "__wrapped__", None) for agent in team for tool in agent.tools):
        with suppress(NameError, TypeError):
            of_function = typing.get_type_hints(function).values()
            hints += [
                hint for hint in of_function if RunContextWrapper in getattr(typing.get_origin(hint), "mro", list)()
            ]
    shapes = (shape for hint in hints for shape in typing.get_args(hint))
    return next((it for it in shapes if it not in (Any, type(None)) and not isinstance(it, typing.TypeVar)), object)


def shared_fields(context: Any, other: Any) -> list[str]:
    """Those that hold the same object in two contexts. If the two are one, that is `_WHOLE`."""
    if context is other:
        return [_WHOLE]
    others = _fields(other)
    same = (name for name, each in _fields(context).items() if each is others.get(name, _ABSENT))
    return [name for name in same if isinstance(name, str) and not isinstance(others[name], _SCALARS)]


class Context:
    def __init__(self, value: Any, shared: list[str]) -> None:
        """What happens within a `shared` field is not the run's to store, or to put back."""
        self.value, self.shared = value, shared
        self._made = {name: (type(each), self._outline(name, each)) for name, each in self._fields().items()}
        self._changed: set[str] = set()

    def changes(self) -> dict[str, list[Any]]:
        """Each field that is not as the deps made it: its value in a list, or an empty list if it is gone."""
        now = self._fields()
        for name in now.keys() | self._made.keys():
            if name not in now or name not in self._made or self._outline(name, now[name]) != self._made[name][1]:
                self._changed.add(name)
        return {name: [self._dump(name, now[name])] if name in now else [] for name in sorted(self._changed, key=str)}

    def restore(self, changes: dict[str, list[Any]]) -> None:
        self._changed.update(changes)
        for name, stored in changes.items():
            value = typed(self._shape(name), stored[0]) if stored else _ABSENT
            if isinstance(self.value, MutableMapping):
                self.value.update({name: value}) if stored else self.value.pop(name, None)
            elif stored:
                object.__setattr__(self.value, name, value)  # A frozen dataclass may hold a list that has grown.
            elif hasattr(self.value, name):
                object.__delattr__(self.value, name)

    def _fields(self) -> dict[Any, Any]:
        return {} if self.shared == [_WHOLE] else _fields(self.value)

    def _outline(self, name: str, value: Any) -> Any:
        return _Live(value) if name in self.shared else _outline(value, [])

    def _shape(self, name: str) -> Any:
        with suppress(NameError, KeyError):
            return typing.get_type_hints(type(self.value))[name]
        made = self._made.get(name, (object,))[0]
        return made if is_dataclass(made) or issubclass(made, BaseModel | set | tuple) else Any

    def _dump(self, name: Any, value: Any) -> Any:
        if isinstance(name, str) and not _is_live(outline := _outline(value, [])):
            with suppress(PydanticUserError, ValueError):
                data = values.stored(value, "It", shape := self._shape(name))
                if _outline(typed(shape, data), []) == outline:
                    return data
        raise UnstorableValue(
            f"The run has changed {'its context' if name is None else f'{name!r} in its context'}, and that "
            f"{type(value).__name__} would not come back the same from JSON in the next turn. Make the context a "
            "dataclass whose changing fields are annotated as JSON values, dataclasses or Pydantic models. "
            "Make clients in the deps factory."
        )


class _Live:
    """A client, a lock or a file. Only its replacement by another is a change."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Live) and other.value is self.value


def _outline(value: Any, above: list[int]) -> Any:
    """A copy to compare. Serialising would not do: that fails on a client, and uses up an iterator."""
    if isinstance(value, _SCALARS):
        return value
    if id(value) in above:
        return _Live(value)
    above = [*above, id(value)]
    if isinstance(value, dict):
        return type(value), [(key, _outline(each, above)) for key, each in value.items()]
    if isinstance(value, set | frozenset):
        return type(value), frozenset(value)
    if isinstance(value, list | tuple | deque | bytearray):
        return type(value), [_outline(each, above) for each in value]
    if callable(value) or (attributes := _attributes(value)) is None:
        return _Live(value)
    outlines = []
    for name, each in attributes.items():
        outlines.append((name, _outline(each, above)))
        if _is_live(outlines[-1]) and not (is_dataclass(value) or isinstance(value, BaseModel)):
            return _Live(value)
    return type(value), outlines


def _is_live(outline: Any) -> bool:
    return isinstance(outline, _Live) or (isinstance(outline, list | tuple) and any(map(_is_live, outline)))


def _fields(context: Any) -> dict[Any, Any]:
    if isinstance(context, MutableMapping):
        return dict(context)
    return {None: context} if (found := _attributes(context)) is None else found


def _attributes(value: Any) -> dict[str, Any] | None:
    if isinstance(value, BaseModel):
        return dict(value) | (value.__pydantic_private__ or {})
    slots: Iterable[str] = [each.name for each in fields(value)] if is_dataclass(value) else ()
    slots = slots or getattr(value, "__slots__", ())
    if not (slots or hasattr(value, "__dict__")):
        return None
    return {name: getattr(value, name) for name in slots if hasattr(value, name)} | getattr(value, "__dict__", {})
