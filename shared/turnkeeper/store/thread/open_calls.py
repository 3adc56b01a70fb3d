"""The calls of a run's last response that have no result in its transcript, and what is known of each."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from turnkeeper import transcript
from turnkeeper.store.db.tables import events
from turnkeeper.store.run import records
from turnkeeper.transcript import Message

Part = dict[str, Any]
Journal = dict[str, dict[str, Any]]

_UNAPPROVED = "The answer ended while this call waited for an approval, which was never given."
_UNKNOWN = "The answer ended before this call returned. It may or may not have taken effect."


def journal_of(connection: sa.Connection, run_id: str) -> Journal:
    """The entries of the turn that the run is in, by slot, oldest first."""
    stored = records.read_prefix(connection, run_id, "call/")
    entries = [(name.removeprefix("call/"), json.loads(body)) for name, body in stored.items()]
    return dict(sorted(entries, key=lambda pair: pair[1]["order"]))


def finished(messages: Sequence[Message], journal: Journal) -> list[Part]:
    """The results that only the journal has so far."""
    found = ((call, _result(str(place), call, journal)) for place, call in _open(messages))
    return [_returned(call, _content(result), result["ending"]) for call, result in found if result]


def closing(messages: Sequence[Message], journal: Journal, unapproved: list[str]) -> list[Part]:
    """A result for each, since providers refuse a call that has none. `unapproved` are the names of tools."""
    known = {part["tool_call_id"]: part for part in finished(messages, journal)}
    calls = [call for _, call in _open(messages)]
    unfinished = [call["tool_name"] for call in calls if call["tool_call_id"] not in known]

    def cut_off(call: Part) -> Part:
        tool = call["tool_name"]
        return _returned(call, _UNAPPROVED if unapproved.count(tool) >= unfinished.count(tool) else _UNKNOWN, "failed")

    return [known.get(call["tool_call_id"]) or cut_off(call) for call in calls]


def unapproved_tools(connection: sa.Connection, run_id: str) -> list[str]:
    """By the events, since a run that ends forgets what it waited for."""
    types = events.c.type.in_(["request.opened", "request.answered"])
    tools: dict[str, str] = {}
    for data in connection.scalars(sa.select(events.c.data).where(events.c.run_id == run_id, types).order_by("seq")):
        if data.get("kind") == "approval":
            tools[data["request"]] = data["tool"]
        elif "decision" in data:
            tools.pop(data["request"], None)
    return [*tools.values()]


def _open(messages: Sequence[Message]) -> list[tuple[int, Part]]:
    """Each with its place in the response."""
    last = max((at for at, each in enumerate(messages) if each["kind"] == "response"), default=len(messages))
    calls = [part for part in transcript.parts_of(messages[last : last + 1]) if part["part_kind"] == "tool-call"]
    answered = {part.get("tool_call_id") for part in transcript.parts_of(messages[last + 1 :])}
    return [(place, call) for place, call in enumerate(calls) if call["tool_call_id"] not in answered]


def _result(place: str, call: Part, journal: Journal) -> dict[str, Any] | None:
    """An entry names its call, or has the call's place as its slot, perhaps with the number of an attempt."""
    own = [
        entry
        for slot, entry in journal.items()
        if entry.get("call_id") == call["tool_call_id"] or ("/" not in slot and slot.partition(".")[0] == place)
    ]
    result = own[-1].get("result") if own else None
    return result if result and result["ending"] not in ("approval", "deferred") else None


def _content(result: dict[str, Any]) -> Any:
    """Each adapter stores a result in the form that its framework needs back."""
    match result:
        case {"sent": content} | {"wrapped": {"return_value": content}} | {"part": {"content": content}}:
            return content
        case {"value": {"$": "message", "value": {"content": content}}}:
            return content
        case {"value": {"$": _}}:
            return "The call has finished."
        case {"value": content} | {"message": content}:
            return content
    return "The call has failed."


def _returned(call: Part, content: Any, ending: str) -> Part:
    outcome = {"returned": "success", "supplied": "success", "denied": "denied"}.get(ending, "failed")
    named = {name: call[name] for name in ("tool_name", "tool_call_id")}
    return {"part_kind": "tool-return", **named, "content": content, "outcome": outcome}
