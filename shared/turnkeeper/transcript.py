"""The stored form of an agent's messages.

Each message is a record, `message/N`. A checkpoint lists its history as ranges of N, so a history that
is rewritten costs only its new messages. Long `parts` and `instructions` are records of their own, named
by their content, because the same ones recur: instructions in every request, and tool results first in the
pending request and then in the history.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable
from functools import reduce
from typing import Any

from turnkeeper import deltas
from turnkeeper.encoding import digest, dumps

Read = Callable[[Collection[str]], dict[str, str]]
Message = dict[str, Any]

PREFIXES = ("message/", "shared/", "state/", "input/")
"""Of the records that outlast their run in a thread."""
UNKNOWN = "The answer ended before this call returned. It may or may not have taken effect."
_SHARED_FIELDS = ("parts", "instructions")
_SHORTEST_SHARED = 600


def record_name(number: int) -> str:
    return f"message/{number}"


def turn_name(turn: int) -> str:
    """The record that keeps the checkpoint of a turn's end, for forks."""
    return f"turn/{turn}"


def chain_names(chain: dict[str, Any]) -> list[str]:
    """The records that keep what a turn has passed on to the next: a whole value, and then deltas."""
    return [f"input/{chain['of']}/{number}" for number in range(chain["first"], chain["last"] + 1)]


def read_carried(chain: dict[str, Any], read: Read) -> Any:
    names = chain_names(chain)
    records = read(names)
    return reduce(deltas.apply, (json.loads(records[name]) for name in names), None)


def for_a_fork(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """A fork has paid for nothing yet, and has an inbox and a conversation of its own."""
    own = ("usage", "unpriced", "mail", "taken", "unread", "chat_is_over", "conversation")
    return {name: value for name, value in checkpoint.items() if name not in own}


def change_state(state: dict[str, Any], entry: dict[str, Any]) -> None:
    """Apply what a call, by its entry in the journal, has done to the run's state."""
    state.update(json.loads(dumps(entry["set"])) if "set" in entry else {})
    for key in entry.get("unset", ()):
        state.pop(key, None)


def said(content: Any, *, is_pending: bool = False) -> Message:
    marks = {"metadata": {"pending": True}} if is_pending else {}
    return {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": content}], **marks}


def result_of(call: dict[str, Any], content: Any, *, has_failed: bool = False) -> dict[str, Any]:
    named = {name: call[name] for name in ("tool_name", "tool_call_id")}
    return {"part_kind": "tool-return", **named, "content": content, "outcome": "failed" if has_failed else "success"}


def with_all_results(messages: list[Message]) -> list[Message]:
    """Parallel branches of a graph can be cut off with open calls in more than the last response."""
    closed: list[Message] = []
    answered: set[str | None] = set()
    for message in reversed(messages):
        calls = [part for part in message["parts"] if part["part_kind"] == "tool-call"]
        if results := [result_of(it, UNKNOWN, has_failed=True) for it in calls if it["tool_call_id"] not in answered]:
            closed.append({"kind": "request", "parts": results})
        answered |= {part.get("tool_call_id") for part in message["parts"] if message["kind"] == "request"}
        closed.append(message)
    return closed[::-1]


def parts_of(messages: Iterable[Message]) -> list[dict[str, Any]]:
    return [part for message in messages for part in message["parts"]]


def to_ranges(numbers: Iterable[int]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for number in numbers:
        if ranges and ranges[-1][1] == number:
            ranges[-1][1] += 1
        else:
            ranges.append([number, number + 1])
    return ranges


def from_ranges(ranges: list[list[int]]) -> list[int]:
    return [number for start, stop in ranges for number in range(start, stop)]


def pack(message: Message) -> tuple[Message, dict[str, str]]:
    """Split a message into what is left of it and the records that it refers to."""
    packed, shared = dict(message), {}
    for field in _SHARED_FIELDS:
        if message.get(field) and len(text := dumps(message[field])) >= _SHORTEST_SHARED:
            name = f"shared/{digest(text)}"
            packed[field], shared[name] = {"record": name}, text
    return packed, shared


def references(packed: Message) -> dict[str, str]:
    """The names of the records that a packed message refers to, by field."""
    return {field: packed[field]["record"] for field in _SHARED_FIELDS if isinstance(packed.get(field), dict)}


def unpack(messages: list[Message], read: Read) -> list[Message]:
    names = {name for packed in messages for name in references(packed).values()}
    shared = {name: json.loads(text) for name, text in read(names).items()}
    return [packed | {field: shared[name] for field, name in references(packed).items()} for packed in messages]


def read_all(checkpoint: dict[str, Any], read: Read) -> list[Message]:
    """The history, then the request that the next turn will send, and what had been streamed if a cancel cut it off."""
    names = [record_name(number) for number in from_ranges(checkpoint.get("history", []))]
    records = read(names)
    messages = [json.loads(records[name]) for name in names]
    for message in messages:
        message.pop("mark", None)  # How a worker recognises a message of another framework's.
    messages += [checkpoint[field] for field in ("request", "interrupted") if field in checkpoint]
    return unpack(messages, read)
