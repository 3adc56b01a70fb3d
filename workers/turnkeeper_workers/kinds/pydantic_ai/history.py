"""A run's messages in memory. Only those that are new or changed are serialised, and none is stored twice."""

from __future__ import annotations

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import fields
from functools import cache
from typing import Any, NamedTuple, TypeVar

from pydantic_ai import ModelMessage, ModelMessagesTypeAdapter, RequestUsage

from turnkeeper import transcript
from turnkeeper.encoding import MAX_DEPTH, check_depth, digest, dumps, hasher, plain
from turnkeeper_workers.kinds.pydantic_ai.skimming import is_ordinary
from turnkeeper_workers.kinds.pydantic_ai.watch import Watch

T = TypeVar("T")

_NO_USAGE = {field.name for field in fields(RequestUsage)}


class _Entry(NamedTuple):
    number: int
    digest: str
    shared: tuple[str, ...]
    size: int


def _parse(messages: list[transcript.Message]) -> list[ModelMessage]:
    return [*map(_compact, ModelMessagesTypeAdapter.validate_json(dumps(messages)))] if messages else []


def _compact(parsed: T) -> T:
    """Pydantic gives each object a dict of its own, which slows Pydantic AI's many passes over a long history."""
    compact = object.__new__(parsed.__class__)
    for name, value in vars(parsed).items():
        object.__setattr__(compact, name, [*map(_compact, value)] if name == "parts" else value)
    return compact


def _trimmed(message: ModelMessage, data: transcript.Message) -> transcript.Message:
    """Without the empty fields that parsing puts back. They would be half of a short message."""
    data["parts"] = [*map(_without_nulls, message.parts, data["parts"])]
    if "usage" in data:
        data["usage"] = {name: amount for name, amount in data["usage"].items() if amount or name not in _NO_USAGE}
    return _without_nulls(message, data)


def _without_nulls(value: Any, data: dict[str, Any]) -> dict[str, Any]:
    optional = _null_by_default(value.__class__)
    return {name: item for name, item in data.items() if item is not None or name not in optional}


@cache
def _null_by_default(shape: type) -> frozenset[str]:
    return frozenset(field.name for field in fields(shape) if field.default is None)


class History:
    """It may be kept from one turn to the next; a fresh one loads the same messages.

    A turn that only adds messages does no work in Python for the earlier ones.
    """

    def __init__(self) -> None:
        self.size = 0
        self._watch = Watch()
        self._entries: list[_Entry] = []
        self._digests = hasher("")
        """Of all the entries' digests."""
        self._unusual: list[int] = []
        """The places of the messages that are not ordinary."""
        self._ranges: list[list[int]] = []
        self._numbers: dict[str, int] = {}
        """By digest."""
        self._shared: set[str] = set()
        self._unparsed: dict[int, transcript.Message] = {}
        """The messages that this turn made, by place. The next turn must get what JSON makes of them."""
        self._next_number = 0
        self._pending: tuple[transcript.Message, transcript.Message] | None = None

    @property
    def ordinary_from(self) -> int:
        return self._unusual[-1] + 1 if self._unusual else 0

    def load(self, checkpoint: dict[str, Any], read: transcript.Read) -> tuple[list[ModelMessage], ModelMessage | None]:
        """The history, and the request that waits to be sent."""
        self._next_number = checkpoint["next_message"]
        request = self._fill(checkpoint, read)
        if self._fingerprint() != checkpoint["fingerprint"]:
            # The database was restored from a backup, and has other messages under these numbers.
            self._cut(0)
            request = self._fill(checkpoint, read)
        return list(self._watch.messages), request

    def store(
        self,
        messages: Sequence[ModelMessage],
        request: ModelMessage | None,
        records: dict[str, str],
        *,
        thorough: bool = True,
    ) -> dict[str, Any]:
        """Add what is new to `records`, and return the checkpoint's fields that describe the history."""
        numbers, shared = self._numbers, self._shared
        pending = transcript.references(self._pending[0]).values() if self._pending else ()

        def pack(message: ModelMessage) -> tuple[transcript.Message, str, transcript.Message, int]:
            what = f"A {message.kind} in the history"
            data = _trimmed(message, plain([message], what, ModelMessagesTypeAdapter)[0])
            packed, parts = transcript.pack(data)
            texts = [dumps(packed), *parts.values()]
            if sum([text.count("[") + text.count("{") for text in texts]) > MAX_DEPTH:
                check_depth(data, what, spare=10)
            records.update({name: text for name, text in parts.items() if name not in shared and name not in pending})
            return packed, texts[0], data, sum(map(len, texts))

        kept = self._watch.unchanged_start(messages, thorough=thorough)
        moved = {id(self._watch.messages[place]): place for place in self._watch.unchanged(after=kept)}
        added: list[tuple[_Entry, ModelMessage, transcript.Message | None]] = []
        new_numbers: dict[str, int] = {}
        for message in messages[kept:]:
            if (place := moved.get(id(message))) is not None:
                added.append((self._entries[place], message, self._unparsed.get(place)))
                continue
            packed, text, data, size = pack(message)
            if (number := numbers.get(key := digest(text), new_numbers.get(key))) is None:
                number = new_numbers[key] = self._next_number + len(new_numbers)
                records[transcript.record_name(number)] = text
            added.append((_Entry(number, key, tuple(transcript.references(packed).values()), size), message, data))
        self._pending = pack(request)[::2] if request else None
        self._next_number += len(new_numbers)
        self._cut(kept)
        for each in added:
            self._add(*each)
        return {
            "history": [list(each) for each in self._ranges],
            "next_message": self._next_number,
            "fingerprint": self._fingerprint(),
        } | ({"request": self._pending[0]} if self._pending else {})

    def _fill(self, checkpoint: dict[str, Any], read: transcript.Read) -> ModelMessage | None:
        """Read what is missing, parse what has not been, and return the request."""
        request = checkpoint.get("request")
        if request is None or (self._pending and self._pending[0] != request):
            self._pending = None
        if checkpoint["history"] != self._ranges or (request and not self._pending):
            self._catch_up(transcript.from_ranges(checkpoint["history"]), request, read)
        parsed = _parse([*self._unparsed.values(), *(self._pending[1:] if self._pending else ())])
        self._watch.replace(dict(zip(self._unparsed, parsed, strict=False)))
        self._unparsed = {}
        return parsed[-1] if self._pending else None

    def _catch_up(self, numbers: list[int], request: transcript.Message | None, read: transcript.Read) -> None:
        places = {entry.number: place for place, entry in enumerate(self._entries)}
        names = {number: transcript.record_name(number) for number in numbers if number not in places}
        records = read(names.values())
        packed = [json.loads(records[name]) for name in names.values()]
        whole = transcript.unpack([*packed, *([request] if request else [])], read)
        self._pending = (request, whole[-1]) if request else None
        found: dict[int, tuple[_Entry, ModelMessage, transcript.Message | None]] = {}
        for number, small, data, message in zip(names, packed, whole, _parse(whole[: len(names)]), strict=False):
            text, shared = records[names[number]], tuple(transcript.references(small).values())
            found[number] = _Entry(number, digest(text), shared, len(dumps(data) if shared else text)), message, None
        kept = len(self._entries) if list(places) == numbers[: len(self._entries)] else 0
        for number in numbers[kept:]:
            if (place := places.get(number)) is not None:
                found[number] = self._entries[place], self._watch.messages[place], self._unparsed.get(place)
        self._cut(kept)
        for number in numbers[kept:]:
            entry, message, unparsed = found[number]
            # Equal messages share a record, but a change to one must not reach the others.
            self._add(entry, deepcopy(message) if entry.digest in self._numbers else message, unparsed)

    def _add(self, entry: _Entry, message: ModelMessage, unparsed: transcript.Message | None) -> None:
        if unparsed is not None:
            self._unparsed[len(self._entries)] = unparsed
        if not is_ordinary(message):
            self._unusual.append(len(self._entries))
        self._watch.add(message)
        self._entries.append(entry)
        self._digests.update(entry.digest.encode())
        self._numbers[entry.digest] = entry.number
        self._shared.update(entry.shared)
        transcript.extend_ranges(self._ranges, entry.number)
        self.size += entry.size

    def _cut(self, length: int) -> None:
        if length == len(self._entries):
            return
        self._watch.cut(length)
        del self._entries[length:]
        self._digests = hasher("".join(entry.digest for entry in self._entries))
        self._unusual = [place for place in self._unusual if place < length]
        self._unparsed = {place: data for place, data in self._unparsed.items() if place < length}
        self._numbers = {entry.digest: entry.number for entry in self._entries}
        self._shared = {name for entry in self._entries for name in entry.shared}
        self._ranges = transcript.to_ranges(entry.number for entry in self._entries)
        self.size = sum(entry.size for entry in self._entries)

    def _fingerprint(self) -> str:
        return self._digests.hexdigest()[:12]
