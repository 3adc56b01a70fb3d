"""Notices which messages of a history have changed. Users' code, and Pydantic AI's, can change them in place."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, count
from operator import is_not
from typing import Any

from pydantic_ai import ModelMessage

_Fields = list[dict[str, Any]]
"""Those of a message, and of each of its parts."""


class Watch:
    def __init__(self) -> None:
        self.messages: list[ModelMessage] = []
        self._live: list[_Fields] = []
        self._seen: list[_Fields] = []

    def add(self, message: ModelMessage) -> None:
        live, seen = _look_at(message)
        self.messages.append(message)
        self._live.append(live)
        self._seen.append(seen)

    def replace(self, by_place: Mapping[int, ModelMessage]) -> None:
        for place, message in by_place.items():
            self.messages[place] = message
            self._live[place], self._seen[place] = _look_at(message)

    def cut(self, length: int) -> None:
        del self.messages[length:], self._live[length:], self._seen[length:]

    def unchanged_start(self, messages: Sequence[ModelMessage]) -> int:
        """How many of these, from the first, are the watched ones as they were."""
        shorter = min(len(messages), len(self.messages))
        length = next(compress(count(), map(is_not, messages, self.messages)), shorter)
        if _same(self._live[:length], self._seen[:length]):
            return length
        return next(place for place in range(length) if not _same(self._live[place], self._seen[place]))

    def unchanged(self, after: int) -> Iterator[int]:
        return (place for place in range(after, len(self.messages)) if _same(self._live[place], self._seen[place]))


def _look_at(message: ModelMessage) -> tuple[_Fields, _Fields]:
    """The objects' own dicts, which show every later assignment, and a copy of them."""
    live = [vars(message), *map(vars, message.parts)]
    return live, [*map(_copied, live)]


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_copied, value)]
    if not isinstance(value, dict):
        return value
    return value | {key: _copied(item) for key, item in value.items() if isinstance(item, _NESTED)}


_NESTED = (dict, list)


def _same(now: object, before: object) -> bool:
    try:
        return now == before
    except (TypeError, ValueError):  # Arrays and data frames refuse to be compared.
        return False
