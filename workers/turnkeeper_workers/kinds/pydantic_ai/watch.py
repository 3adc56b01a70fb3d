"""Notices which messages of a history have changed. Users' code, and Pydantic AI's, can change them in place."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache
from itertools import chain, compress, count
from operator import attrgetter, is_not
from typing import Any

from pydantic_ai import BaseToolCallPart, ModelMessage

_NESTED = (dict, list)
_GLANCE = 32


class Watch:
    """Its lists are flat, so that looking at a whole history runs no Python."""

    def __init__(self) -> None:
        self.messages: list[ModelMessage] = []
        self._objects: list[object] = []
        """Each message, followed by its parts."""
        self._seen: list[Any] = []
        """Each object's attributes, followed by its class."""
        self._starts = [(0, 0)]
        """Where each message begins in those two."""

    def add(self, message: ModelMessage) -> None:
        self.messages.append(message)
        self._objects += (objects := [message, *message.parts])
        self._seen += [_copied(value) if isinstance(value, _NESTED) else value for value in _read(objects)]
        self._starts.append((len(self._objects), len(self._seen)))

    def replace(self, by_place: Mapping[int, ModelMessage]) -> None:
        first = min(by_place, default=len(self.messages))
        later = self.messages[first:]
        self.cut(first)
        for place, message in enumerate(later, first):
            self.add(by_place.get(place, message))

    def cut(self, length: int) -> None:
        objects, seen = self._starts[length]
        del self.messages[length:], self._starts[length + 1 :], self._objects[objects:], self._seen[seen:]

    def unchanged_start(self, messages: Sequence[ModelMessage], *, thorough: bool) -> int:
        """How many of these, from the first, are the watched ones as they were. A glance looks at the last few."""
        shorter = min(len(messages), len(self.messages))
        length = next(compress(count(), map(is_not, messages, self.messages)), shorter)
        first = 0 if thorough else max(length - _GLANCE, 0)
        if self._are_unchanged(first, length):
            return length
        return next(place for place in range(first, length) if not self._are_unchanged(place, place + 1))

    def unchanged(self, after: int) -> Iterator[int]:
        return (place for place in range(after, len(self.messages)) if self._are_unchanged(place, place + 1))

    def _are_unchanged(self, first: int, stop: int) -> bool:
        of_objects, of_seen = map(slice, self._starts[first], self._starts[stop])
        objects, seen = self._objects[of_objects], self._seen[of_seen]
        try:
            # The collector lists the same values four times as fast, unless an object has been given a `__dict__`.
            return gc.get_referents(*objects) == seen or _read(objects) == seen
        except (TypeError, ValueError):  # Arrays and data frames refuse to be compared.
            return False


def _read(objects: list[Any]) -> list[Any]:
    return [*chain.from_iterable([_reader(each.__class__)(each) for each in objects])]


@cache
def _reader(shape: type) -> Callable[[object], tuple[Any, ...]]:
    besides = ["otel_metadata"] if issubclass(shape, BaseToolCallPart) else []
    return attrgetter(*(field.name for field in fields(shape)), *besides, "__class__")


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [*map(_copied, value)] if isinstance(value, list) else value
