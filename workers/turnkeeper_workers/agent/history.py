"""A run's messages in memory. Only those that are new or changed are serialised, and none is stored twice."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ModelMessage, ModelMessagesTypeAdapter

from turnkeeper import transcript
from turnkeeper.encoding import check_depth, digest, dumps, plain


@dataclass
class _Entry:
    number: int
    digest: str
    shared: tuple[str, ...]
    size: int
    message: ModelMessage
    fields: list[dict[str, Any]]
    """The message's and its parts' fields as they were when stored: users' code can change them in place."""
    stored: transcript.Message | None = None
    """Set while `message` is the object that a turn made. The next turn must get what JSON makes of it."""


def _fields(message: ModelMessage) -> list[dict[str, Any]]:
    return [vars(message), *map(vars, message.parts)]


def _frozen_fields(message: ModelMessage) -> list[dict[str, Any]]:
    def frozen(name: str, value: Any) -> Any:
        return _copied(value) if name != "parts" and isinstance(value, dict | list) else value

    return [{name: frozen(name, value) for name, value in fields.items()} for fields in _fields(message)]


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list) else value


def _parse(messages: list[transcript.Message]) -> list[ModelMessage]:
    return ModelMessagesTypeAdapter.validate_json(dumps(messages)) if messages else []


class History:
    """It may be kept from one turn to the next; a fresh one loads the same messages."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._next_number = 0
        self._pending: tuple[transcript.Message, transcript.Message] | None = None

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self._entries)

    def load(self, checkpoint: dict[str, Any], read: transcript.Read) -> tuple[list[ModelMessage], ModelMessage | None]:
        """The history, and the request that waits to be sent."""
        numbers = transcript.from_ranges(checkpoint["history"])
        self._next_number = checkpoint["next_message"]
        self._fill(numbers, read)
        if self._fingerprint() != checkpoint["fingerprint"]:
            # The database was restored from a backup, and has other messages under these numbers.
            self._entries = []
            self._fill(numbers, read)
        packed = checkpoint.get("request")
        if packed is None:
            self._pending = None
        elif self._pending is None or self._pending[0] != packed:
            self._pending = packed, transcript.unpack([packed], read)[0]
        return [entry.message for entry in self._entries], _parse([self._pending[1]])[0] if self._pending else None

    def store(
        self, messages: Sequence[ModelMessage], request: ModelMessage | None, records: dict[str, str]
    ) -> dict[str, Any]:
        """Add what is new to `records`, and return the checkpoint's fields that describe the history."""
        by_identity = {id(entry.message): entry for entry in self._entries}
        numbers = {entry.digest: entry.number for entry in self._entries}
        shared = {name for entry in self._entries for name in entry.shared}
        if self._pending:
            shared.update(transcript.references(self._pending[0]).values())

        def pack(message: ModelMessage) -> tuple[transcript.Message, transcript.Message, int]:
            [data] = plain([message], f"A {message.kind} in the history", ModelMessagesTypeAdapter)
            packed, parts = transcript.pack(data)
            check_depth(data, f"A {message.kind} in the history", spare=10)
            records.update({name: text for name, text in parts.items() if name not in shared})
            return packed, data, sum(map(len, parts.values()))

        entries = []
        for message in messages:
            entry = by_identity.get(id(message))
            if entry is None or not _same(entry.fields, _fields(message)):
                packed, data, size = pack(message)
                text = dumps(packed)
                if (key := digest(text)) not in numbers:
                    numbers[key], self._next_number = self._next_number, self._next_number + 1
                    records[transcript.record_name(numbers[key])] = text
                names = tuple(transcript.references(packed).values())
                entry = _Entry(numbers[key], key, names, size + len(text), message, _frozen_fields(message), data)
            entries.append(entry)
        self._entries = entries
        self._pending = pack(request)[:2] if request else None
        return {
            "history": transcript.to_ranges(entry.number for entry in entries),
            "next_message": self._next_number,
            "fingerprint": self._fingerprint(),
        } | ({"request": self._pending[0]} if self._pending else {})

    def _fill(self, numbers: list[int], read: transcript.Read) -> None:
        known = {entry.number: entry for entry in self._entries}
        missing = [number for number in numbers if number not in known]
        records = read([transcript.record_name(number) for number in missing])
        texts = [records[transcript.record_name(number)] for number in missing]
        packed = [json.loads(text) for text in texts]
        whole = transcript.unpack(packed, read)
        for number, text, small, data, message in zip(missing, texts, packed, whole, _parse(whole), strict=True):
            names = tuple(transcript.references(small).values())
            size = len(dumps(data)) if names else len(text)
            known[number] = _Entry(number, digest(text), names, size, message, _frozen_fields(message))
        self._entries = [known[number] for number in numbers]
        for entry in self._entries:
            if entry.stored is not None:
                [entry.message], entry.stored = _parse([entry.stored]), None
                entry.fields = _frozen_fields(entry.message)

    def _fingerprint(self) -> str:
        return digest("".join([entry.digest for entry in self._entries]))[:12]


def _same(before: list[dict[str, Any]], now: list[dict[str, Any]]) -> bool:
    try:
        return before == now
    except (TypeError, ValueError):  # Arrays and data frames refuse to be compared.
        return False
