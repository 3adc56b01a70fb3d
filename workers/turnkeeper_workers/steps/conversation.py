"""What every agent's run shows of its conversation, whatever its framework: events, the transcript, and a chat."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from turnkeeper import transcript
from turnkeeper.encoding import checked, digest, dumps
from turnkeeper.redaction import excerpt
from turnkeeper.transcript import Message
from turnkeeper_workers.engine.outcomes import Interrupted, Wait
from turnkeeper_workers.engine.turn import Changes
from turnkeeper_workers.steps.turn import Steps

Part = dict[str, Any]


def responded(
    turn: int, model: str | None, used: Mapping[str, Any], text: str | None, calls: Iterable[tuple[str, str, Any]]
) -> Changes:
    """The events of a response. `used` has its tokens and `usd`, and each call is its place, tool and arguments."""
    amounts = {name: used.get(name) for name in ("input_tokens", "output_tokens", "usd")}
    events = [
        ("model.responded", {"turn": turn, "model": model, **amounts} | ({"text": excerpt(text)} if text else {}))
    ]
    for place, tool, args in calls:
        shown = excerpt(args if isinstance(args, str) else dumps(args or {}))
        events.append(("tool.called", {"turn": turn, "call": place, "tool": tool[:200], "args": shown}))
    return Changes(events=events)


async def wait_for_more(steps: Steps, answer: Any) -> None:
    """Call this with an answer that no unread message follows. It returns only if that answer ends the run.

    Otherwise the turn is taken again, and finds the message that has come meanwhile, or a chat's next one.
    """
    if await steps.mailbox.has_late_message():
        await steps.calls.park(Interrupted())
    if steps.given.get("chat") and not steps.mailbox.chat_is_over:
        request = {"id": steps.request_id("chat"), "kind": "message", "timeout": steps.limits.answer_timeout}
        if not await steps.mailbox.ask(request | {"prompt": checked(answer, "The agent's reply")}):
            await steps.calls.park(Wait())


def prompt_part(content: Any, *, is_system: bool = False) -> Part:
    return {"part_kind": "system-prompt" if is_system else "user-prompt", "content": content}


def text_part(text: str, *, is_thinking: bool = False) -> Part:
    return {"part_kind": "thinking" if is_thinking else "text", "content": text}


def call_part(tool: str, args: Any, call_id: str) -> Part:
    return {"part_kind": "tool-call", "tool_name": tool, "args": args, "tool_call_id": call_id}


def result_part(tool: str, content: Any, call_id: str) -> Part:
    return {"part_kind": "tool-return", "tool_name": tool, "content": content, "tool_call_id": call_id}


def messages_of(parts: Iterable[Part]) -> list[Message]:
    """In the transcript's form, which is Pydantic AI's: the parts that one side says in a row are one message."""
    messages: list[Message] = []
    for part in parts:
        kind = "response" if part["part_kind"] in ("text", "thinking", "tool-call") else "request"
        if not messages or messages[-1]["kind"] != kind:
            messages.append({"kind": kind, "parts": []})
        messages[-1]["parts"].append(part)
    return messages


class Transcript:
    """Stores the transcript of a framework that keeps its messages in another form. No message is stored twice."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._fields: dict[str, Any] = {"history": [], "next_message": 0, "fingerprint": None}

    def load(self, checkpoint: dict[str, Any], read: transcript.Read) -> None:
        fields: dict[str, Any] = {name: checkpoint.get(name) for name in self._fields}
        if fields != self._fields:
            numbers = transcript.from_ranges(fields["history"])
            records = read([*map(transcript.record_name, numbers)])
            self._numbers = {json.loads(records[transcript.record_name(each)])["mark"]: each for each in numbers}
            self._fields = fields

    def store(self, messages: Sequence[Message], records: dict[str, str]) -> dict[str, Any]:
        """Add what is new to `records`, with the time, and return the checkpoint's fields."""
        marks, repeats, next_number = [], Counter[str](), self._fields["next_message"]
        for message in messages:
            repeats[words := digest(dumps(message))[:16]] += 1
            marks.append(mark := f"{words}.{repeats[words]}")
            if mark not in self._numbers:
                packed, shared = transcript.pack(_stamped(checked(message, "A message")))
                records.update(shared | {transcript.record_name(next_number): dumps(packed | {"mark": mark})})
                self._numbers[mark], next_number = next_number, next_number + 1
        self._numbers = {mark: self._numbers[mark] for mark in marks}
        history = transcript.to_ranges(self._numbers.values())
        self._fields = {"history": history, "next_message": next_number, "fingerprint": digest(" ".join(marks))[:12]}
        return self._fields


def _stamped(message: Message) -> Message:
    now = {"timestamp": datetime.now(UTC).isoformat()}
    return (
        now | message | ({"parts": [now | part for part in message["parts"]]} if message["kind"] == "request" else {})
    )
