"""Notices which messages of a history have changed. Users' code, and Pydantic AI's, can change them in place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import compress, count
from operator import attrgetter, call, eq, is_not
from typing import Any

from pydantic_ai import ModelMessage

_NESTED = (dict, list)
_GLANCE = 32

_Reader = Callable[[object], tuple[Any, ...]]
_READERS: dict[type, _Reader] = {}


class Watch:
    """Its lists are flat, so that looking at a whole history runs no Python."""

    def __init__(self) -> None:
        self.messages: list[ModelMessage] = []
        self._objects: list[object] = []
        """Each message, followed by its parts."""
        self._starts = [0]
        self._readers: list[_Reader] = []
        self._seen: list[tuple[Any, ...]] = []

    def add(self, message: ModelMessage) -> None:
        self.messages.append(message)
        objects: list[object] = [message, *message.parts]
        for each in objects:
            self._objects.append(each)
            self._readers.append(read := _reader(type(each)))
            self._seen.append(tuple([_copied(value) if isinstance(value, _NESTED) else value for value in read(each)]))
        self._starts.append(len(self._objects))

    def replace(self, by_place: Mapping[int, ModelMessage]) -> None:
        first = min(by_place, default=len(self.messages))
        later = self.messages[first:]
        self.cut(first)
        for place, message in enumerate(later, first):
            self.add(by_place.get(place, message))

    def cut(self, length: int) -> None:
        start = self._starts[length]
        del self.messages[length:], self._starts[length + 1 :]
        del self._objects[start:], self._readers[start:], self._seen[start:]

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
        span = slice(self._starts[first], self._starts[stop])
        try:
            return all(map(eq, map(call, self._readers[span], self._objects[span]), self._seen[span]))
        except (TypeError, ValueError):  # Arrays and data frames refuse to be compared.
            return False


def _reader(shape: type) -> _Reader:
    return _READERS.get(shape) or _READERS.setdefault(shape, attrgetter(*(field.name for field in fields(shape))))


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [*map(_copied, value)] if isinstance(value, list) else value
