"""The calls of a run's last response that have no result in its transcript, and what is known of each."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from turnkeeper import transcript
from turnkeeper.store.db.tables import events, inbox
from turnkeeper.store.run import records
from turnkeeper.transcript import Message

Part = dict[str, Any]
Journal = dict[str, dict[str, Any]]

FINISHED = "The call has returned, and the answer ended before its result was taken in."
_UNAPPROVED = "This call needed an approval, which was never given."


class Asked(NamedTuple):
    kind: str
    tool: str
    answer: dict[str, Any]


def journal_of(connection: sa.Connection, run_id: str) -> Journal:
    """The entries of the turn that the run is in, by slot, oldest first."""
    stored = records.read_prefix(connection, run_id, "call/")
    entries = [(name.removeprefix("call/"), json.loads(body)) for name, body in stored.items()]
    return dict(sorted(entries, key=lambda pair: pair[1]["order"]))


def graph_writes(journal: Journal, *, of_subgraphs: bool = False) -> list[Any]:
    """Each is a channel's name and a value."""
    tasks = [entry["task"] for entry in journal.values() if "task" in entry]
    return [write for task in tasks if of_subgraphs or not task["key"] for write in task["writes"]]


def finished(messages: Sequence[Message], journal: Journal) -> list[Part]:
    """The results that only the journal has so far. One that the agent's hooks might yet have changed is withheld."""
    found, written = [], _tool_messages(graph_writes(journal, of_subgraphs=True))
    for place, call in _open(messages):
        entry = _entry(str(place), call, journal)
        if message := written.get(call["tool_call_id"]):
            found.append(transcript.result_of(call, message["content"], has_failed=message.get("status") == "error"))
        elif (result := entry.get("result")) and result["ending"] not in ("approval", "deferred"):
            content = FINISHED if entry.get("is_raw") else _content(result)
            found.append(
                transcript.result_of(call, content, has_failed=result["ending"] not in ("returned", "supplied"))
            )
    return found


def closing(messages: Sequence[Message], journal: Journal, asked: list[Asked]) -> list[Part]:
    """A result for each, since providers refuse a call that has none."""
    known = {part["tool_call_id"]: part for part in finished(messages, journal)}
    calls = [call for _, call in _open(messages)]
    unfinished = [call["tool_name"] for call in calls if call["tool_call_id"] not in known]

    def cut_off(call: Part) -> Part:
        """A request names its tool and not its call, so it counts only where it cannot be another call's."""
        own = [each for each in asked if each.tool == call["tool_name"]]
        refused = [each for each in own if each.kind == "approval" and each.answer.get("decision") != "approved"]
        supplied = [each for each in own if each.kind == "external" and each.answer.get("decision") == "supplied"]
        if len(supplied) == unfinished.count(call["tool_name"]) == 1:
            return transcript.result_of(call, supplied[0].answer["result"])
        is_unapproved = len(refused) >= unfinished.count(call["tool_name"])
        return transcript.result_of(call, _UNAPPROVED if is_unapproved else transcript.UNKNOWN, has_failed=True)

    return [known.get(call["tool_call_id"]) or cut_off(call) for call in calls]


def asked_since_the_response(connection: sa.Connection, run_id: str) -> list[Asked]:
    """By the events, since a run that ends forgets what it waited for."""
    own = events.c.run_id == run_id
    last = connection.scalar(sa.select(sa.func.max(events.c.seq)).where(own, events.c.type == "model.responded"))
    opened = sa.select(events.c.data).where(own, events.c.type == "request.opened", events.c.seq > (last or 0))
    mail = connection.scalars(sa.select(inbox.c.data).filter_by(run_id=run_id, kind="answer"))
    answers = {each["request"]: each for each in mail}
    requests = {each["request"]: each for each in connection.scalars(opened)}
    return [Asked(each["kind"], each.get("tool", ""), answers.get(id, {})) for id, each in requests.items()]


def _open(messages: Sequence[Message]) -> list[tuple[int, Part]]:
    """Each with its place in the response."""
    last = max((at for at, each in enumerate(messages) if each["kind"] == "response"), default=len(messages))
    calls = [part for part in transcript.parts_of(messages[last : last + 1]) if part["part_kind"] == "tool-call"]
    answered = {part.get("tool_call_id") for part in transcript.parts_of(messages[last + 1 :])}
    return [(place, call) for place, call in enumerate(calls) if call["tool_call_id"] not in answered]


def _entry(place: str, call: Part, journal: Journal) -> dict[str, Any]:
    """An entry names its call, or has the call's place as its slot, perhaps with the number of an attempt."""
    own = [
        entry
        for slot, entry in journal.items()
        if entry.get("call_id") == call["tool_call_id"] or ("/" not in slot and slot.partition(".")[0] == place)
    ]
    return own[-1] if own else {}


def _tool_messages(writes: list[Any]) -> dict[str, Any]:
    updates = (value if isinstance(value, list) else [value] for channel, value in writes if channel == "messages")
    messages = [it["value"] for update in updates for it in update if isinstance(it, dict) and it.get("$") == "message"]
    return {each["tool_call_id"]: each for each in messages if "tool_call_id" in each}


def _content(result: dict[str, Any]) -> Any:
    """Each adapter stores a result in the form that its framework needs back."""
    match result:
        case {"sent": content} | {"wrapped": {"return_value": content}} | {"part": {"content": content}}:
            return content
        case {"value": content} | {"message": content}:
            return content
    return "The call has failed."
