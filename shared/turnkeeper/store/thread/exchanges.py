"""A run of a thread as a chat shows it: the message, and the texts and calls of its own answer."""

from __future__ import annotations

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from turnkeeper import attachments, kinds, transcript
from turnkeeper.earlier import RECORD, Earlier
from turnkeeper.encoding import dumps
from turnkeeper.errors import RunNotFound
from turnkeeper.model import Status
from turnkeeper.store.db.tables import OF_A_THREAD, runs, threads
from turnkeeper.store.run import records
from turnkeeper.store.thread import open_calls
from turnkeeper.transcript import Message

_COLUMNS = ("id", "kind", "key", "status", "first_id", "position", "step", "seq", "children", "checkpoint", "output")
_ROW = sa.select(*(runs.c[name] for name in _COLUMNS))
_NO_RESULT = {"content": "The answer ended before this call returned.", "outcome": "failed"}


@dataclass
class Call:
    id: str
    """Unique in the thread, which the model's own need not be."""
    tool: str
    args: Any
    is_first: bool = True
    """Of its response."""
    outcome: str | None = None
    """`success`, `failed` or `denied`, once it has a result."""
    result: Any = None


@dataclass
class Exchange:
    run_id: str
    key: str | None
    status: Status
    prompt: Any
    is_pending: bool
    answer: list[str | Call]
    has_transcript: bool = False
    """A workflow has none, and a graph may keep no messages."""


def row(connection: sa.Connection, run_id: str) -> Any:
    if found := connection.execute(_ROW.where(runs.c.id == run_id)).first():
        return found
    raise RunNotFound(f"There is no run {run_id}.")


def latest(connection: sa.Connection, tenant: str, thread: str, limit: int) -> list[Exchange]:
    first_id = sa.select(threads.c.run_id).filter_by(tenant=tenant, name=thread).scalar_subquery()
    query = _ROW.where(OF_A_THREAD, runs.c.first_id == first_id).order_by(runs.c.position.desc()).limit(limit)
    return [read(connection, each) for each in reversed(connection.execute(query).all())]


def read(connection: sa.Connection, run: Any) -> Exchange:
    """As of this row."""
    read_records, checkpoint, status = records.reader(connection, run), run.checkpoint or {}, Status(run.status)
    stored = read_records(["input", RECORD])
    prompt = json.loads(stored["input"]).get("prompt")
    exchange = Exchange(run.id, run.key, status, prompt, not (checkpoint or status.ended), [])
    if not kinds.of(run).has_transcript:
        exchange.answer = [run.output if isinstance(run.output, str) else dumps(run.output)] * (run.output is not None)
        return exchange
    first_new = Earlier.loads(stored.get(RECORD, "{}")).stored.get("next_message", 0)
    numbers = transcript.from_ranges(checkpoint.get("history", []))
    start = next((at for at, number in enumerate(numbers) if number >= first_new), len(numbers))
    messages = transcript.read_all(checkpoint | {"history": transcript.to_ranges(numbers[start:])}, read_records)
    messages = _after_the_prompt(messages, prompt)
    if status != Status.COMPLETED:
        results = open_calls.finished(messages, open_calls.journal_of(connection, run.id))
        if connection.scalar(sa.select(runs.c.step).where(runs.c.id == run.id)) == run.step:  # Or it is a later turn's.
            parts = [part for part in results if status.ended or part["content"] != open_calls.FINISHED]
            messages.append({"kind": "request", "parts": parts})
    exchange.answer, exchange.has_transcript = _answer(run.id, messages, status), bool(numbers)
    return exchange


def _after_the_prompt(messages: list[Message], prompt: Any) -> list[Message]:
    said = [
        (at, attachments.text_of(part["content"]))
        for at, message in enumerate(messages)
        for part in message["parts"]
        if part["part_kind"] == "user-prompt"
    ]
    own = [at for at, text in said if text == attachments.text_of(prompt or "")] or [at for at, _ in said]
    return messages[max(own, default=-1) + 1 :]


def _answer(run_id: str, messages: list[Message], status: Status) -> list[str | Call]:
    answer: list[str | Call] = []
    unanswered, uses = dict[str, Call](), Counter[str]()
    for message in messages:
        answer += [part["content"] for part in message["parts"] if part["part_kind"] == "text" and part["content"]]
        for place, part in enumerate(part for part in message["parts"] if part["part_kind"] == "tool-call"):
            uses[call_id := part["tool_call_id"]] += 1
            shown_id = f"{call_id}-{run_id[-8:]}-{uses[call_id]}"
            answer.append(call := Call(shown_id, part["tool_name"], _arguments(part.get("args")), is_first=not place))
            unanswered[call_id] = call
        for part in message["parts"]:
            if part["part_kind"] in ("tool-return", "retry-prompt") and part.get("tool_call_id") in unanswered:
                failed = {"outcome": "failed"} if part["part_kind"] == "retry-prompt" else {}
                _give_result(unanswered.pop(part["tool_call_id"]), part | failed)
    for call in unanswered.values() if status.ended else ():
        _give_result(call, _NO_RESULT)
    return answer


def _give_result(call: Call, part: dict[str, Any]) -> None:
    call.outcome, call.result = part.get("outcome", "success"), part.get("content")


def _arguments(args: Any) -> Any:
    with suppress(TypeError, ValueError):
        return json.loads(args or "{}")
    return args
