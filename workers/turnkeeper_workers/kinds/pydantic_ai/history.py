"""A run's messages in memory. Only those that are new or changed are serialised, and none is stored twice."""

from __future__ import annotations

import json
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from operator import is_
from typing import Any

from pydantic_ai import ModelMessage, ModelMessagesTypeAdapter, RequestUsage

from turnkeeper import transcript
from turnkeeper.encoding import MAX_DEPTH, check_depth, digest, dumps, plain

_BLOCK = 32
_NO_USAGE = {field.name for field in fields(RequestUsage)}


@dataclass(slots=True)
class _Entry:
    number: int
    digest: str
    shared: tuple[str, ...]
    """The records that it refers to."""
    size: int
    message: Any
    """What JSON makes of the message, or until the next turn its JSON values."""


class History:
    """It may be kept from one turn to the next; a fresh one loads the same messages.

    Users' code, and Pydantic AI's, can edit any part of any message in place. So each block of messages is compared
    with its pickle from the start of the turn, which misses nothing and costs a third of JSON. None is ever unpickled.
    """

    def __init__(self) -> None:
        self.size = 0
        self._entries: list[_Entry] = []
        self._loaded: list[_Entry] = []
        self._pickles: dict[int, bytes | None] = {}
        """Of the loaded messages, by the place at which each block begins."""
        self._next_number = 0
        self._pending: tuple[transcript.Message, transcript.Message] | None = None

    def load(self, checkpoint: dict[str, Any], read: transcript.Read) -> tuple[list[ModelMessage], ModelMessage | None]:
        """The history, and the request that waits to be sent."""
        numbers, request = transcript.from_ranges(checkpoint["history"]), checkpoint.get("request")
        known = next(
            (at for at, (it, n) in enumerate(zip(self._entries, numbers, strict=False)) if it.number != n), None
        )
        entries = self._entries[: len(numbers) if known is None else known]
        edited = (at for at, pickled in self._pickles.items() if self._pickle(at) != pickled)
        del entries[next(edited, len(entries)) :]  # As by a hook's clean-up, after the turn was stored.
        entries += _read(numbers[len(entries) :], read)
        fingerprint = checkpoint.get("fingerprint") or _fingerprint([])
        if _fingerprint(entries) != fingerprint:
            # The database was restored from a backup, or a turn was overtaken: these numbers name other messages.
            entries = _read(numbers, read)
        if _fingerprint(entries) != fingerprint:
            raise ValueError("The messages are not those that were stored.")
        if request is None or not self._pending or self._pending[0] != request:
            self._pending = request and (request, transcript.unpack([request], read)[0])
        unparsed = [entry for entry in entries if isinstance(entry.message, dict)]
        wanted = [entry.message for entry in unparsed] + ([self._pending[1]] if self._pending else [])
        parsed = ModelMessagesTypeAdapter.validate_json(dumps(wanted))
        for entry, message in zip(unparsed, parsed, strict=False):
            entry.message = message
        messages, pickles = [entry.message for entry in entries], {}
        for at in range(0, len(entries), _BLOCK):
            is_same = _are_same(entries[at : at + _BLOCK], self._loaded[at : at + _BLOCK])
            pickles[at] = self._pickles[at] if is_same else _pickled(messages[at : at + _BLOCK])
        self._entries = self._loaded = entries
        self._pickles, self._next_number = pickles, checkpoint["next_message"]
        return messages, parsed[-1] if self._pending else None

    def _pickle(self, at: int) -> bytes | None:
        return _pickled([entry.message for entry in self._loaded[at : at + _BLOCK]])

    def store(self, messages: Sequence[ModelMessage], request: ModelMessage | None, records: dict[str, str]) -> Any:
        """Add what is new to `records`, and return the checkpoint's fields that describe the history."""
        numbers = {entry.digest: entry.number for entry in self._entries}
        shared = {name for entry in self._entries for name in entry.shared}
        shared.update(transcript.references(self._pending[0]).values() if self._pending else ())

        def pack(message: ModelMessage) -> tuple[transcript.Message, transcript.Message]:
            packed, data, parts = _packed(message)
            records.update({name: text for name, text in parts.items() if name not in shared})
            return packed, data

        def add(message: ModelMessage) -> _Entry:
            packed, data = pack(message)
            if (key := digest(text := dumps(packed))) not in numbers:
                numbers[key], self._next_number = self._next_number, self._next_number + 1
                records[transcript.record_name(numbers[key])] = text
            return _entry(numbers[key], text, packed, data)

        entries: list[_Entry] = []
        for at in range(0, len(messages), _BLOCK):
            block, loaded = messages[at : at + _BLOCK], self._loaded[at : at + _BLOCK]
            old = block[: len(loaded)]
            is_same = loaded and _are_same(old, [entry.message for entry in loaded])
            kept = loaded if is_same and self._pickles[at] and _pickled(old) == self._pickles[at] else []
            entries += [*kept, *map(add, block[len(kept) :])]
        self._entries, self._pending = entries, pack(request) if request else None
        self.size = sum(entry.size for entry in entries)
        return {
            "history": transcript.to_ranges(entry.number for entry in entries),
            "next_message": self._next_number,
            "fingerprint": _fingerprint(entries),
        } | ({"request": self._pending[0]} if self._pending else {})


def _read(numbers: list[int], read: transcript.Read) -> list[_Entry]:
    records = read([*map(transcript.record_name, numbers)])
    texts = [records[transcript.record_name(number)] for number in numbers]
    packed = [*map(json.loads, texts)]
    return [*map(_entry, numbers, texts, packed, transcript.unpack(packed, read))]


def _entry(number: int, text: str, packed: transcript.Message, data: transcript.Message) -> _Entry:
    shared = tuple(transcript.references(packed).values())
    return _Entry(number, digest(text), shared, len(dumps(data) if shared else text), data)


def _fingerprint(entries: list[_Entry]) -> str:
    return digest("".join([entry.digest for entry in entries]))[:12]


def _are_same(these: Sequence[object], those: Sequence[object]) -> bool:
    return len(these) == len(those) and all(map(is_, these, those))


def _pickled(messages: Sequence[ModelMessage]) -> bytes | None:
    try:
        return pickle.dumps(list(messages))
    except Exception:  # An edit can put anything into a message.
        return None


def _packed(message: ModelMessage) -> tuple[transcript.Message, transcript.Message, dict[str, str]]:
    """What is left of it, its whole JSON values, and the records that it refers to."""
    what = f"A {message.kind} in the history"
    data = plain([message], what, ModelMessagesTypeAdapter)[0]
    # The empty fields that parsing puts back would be half of a short message.
    data["parts"] = [*map(_without_nulls, message.parts, data["parts"])]
    if "usage" in data:
        data["usage"] = {name: amount for name, amount in data["usage"].items() if amount or name not in _NO_USAGE}
    packed, parts = transcript.pack(data := _without_nulls(message, data))
    if sum(text.count("[") + text.count("{") for text in (dumps(packed), *parts.values())) > MAX_DEPTH:
        check_depth(data, what, spare=10)
    return packed, data, parts


def _without_nulls(value: Any, data: dict[str, Any]) -> dict[str, Any]:
    optional = _null_by_default(value.__class__)
    return {name: item for name, item in data.items() if item is not None or name not in optional}


@cache
def _null_by_default(shape: type) -> frozenset[str]:
    return frozenset(field.name for field in fields(shape) if field.default is None)
