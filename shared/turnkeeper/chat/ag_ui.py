"""AG-UI. Whenever the front end may differ from the store, it gets a snapshot of the conversation."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ag_ui import core
from ag_ui.encoder import EventEncoder
from pydantic import BaseModel, StrictBool

from turnkeeper import attachments
from turnkeeper.chat.protocol import Decision, Posted, Writer, as_text, message_id_of, parsed
from turnkeeper.encoding import dumps
from turnkeeper.errors import InvalidInput
from turnkeeper.model import Request, Status
from turnkeeper.store.thread.exchanges import Call, Exchange


class _Payload(BaseModel, extra="forbid"):
    approved: StrictBool
    reason: str | None = None


class AgUiWriter(Writer):
    def __init__(self) -> None:
        super().__init__()
        self._ids: Any = {"thread_id": "", "run_id": str(uuid.uuid4())}
        self._answer: dict[str, str | Call] = {}
        """What is on screen, by key."""
        self._writing: set[str] = set()
        self._parent = ""

    def read(self, body: Any) -> None:
        given = parsed(core.RunAgentInput, body)
        self._ids = {"thread_id": given.thread_id, "run_id": given.run_id}
        deps = given.forwarded_props.get("deps") if isinstance(given.forwarded_props, dict) else None
        self.posted = Posted(given.thread_id, decisions=[*map(_decision, given.resume or ())], deps=deps)
        if given.messages and isinstance(last := given.messages[-1], core.UserMessage):
            self.posted.message_id = last.id
            self.posted.content = [last.content] if isinstance(last.content, str) else [*map(_piece, last.content)]

    @staticmethod
    def history(exchanges: list[Exchange]) -> list[dict[str, Any]]:
        return [each.model_dump(mode="json", by_alias=True) for it in exchanges for each in _messages(it, _keyed(it))]

    def nothing_in_flight(self, history: Callable[[], list[Exchange]]) -> str:
        self._send(core.RunStartedEvent(**self._ids))
        self._send_snapshot(history(), None)
        self.finish(Status.COMPLETED)
        return self.take()

    def begin(self, exchange: Exchange, history: Callable[[], list[Exchange]]) -> None:
        self._run_id, self._history = exchange.run_id, history
        is_news = self.posted.message_id and not (self.posted.decisions or exchange.answer)
        before = None if is_news else history()
        self._send(core.RunStartedEvent(**self._ids))
        if before is not None:
            self._answer = _keyed(exchange)
            self.texts = {key: item for key, item in self._answer.items() if isinstance(item, str)}
            self.calls = {key: bool(item.outcome) for key, item in self._answer.items() if isinstance(item, Call)}
            self._send_snapshot(before, exchange.run_id)

    def write(self, key: str, text: str) -> None:
        if key not in self.texts:
            self._writing.add(key)
            self._send(core.TextMessageStartEvent(message_id=key, role="assistant"))
        self._answer[key] = self.texts[key] = self.texts.get(key, "") + text
        self._send(core.TextMessageContentEvent(message_id=key, delta=text))

    def end_text(self, key: str) -> None:
        if key in self._writing:
            self._writing.remove(key)
            self._send(core.TextMessageEndEvent(message_id=key))

    def retract(self, key: str) -> None:
        history = self._history()
        self.end_text(key)
        del self._answer[key], self.texts[key]
        self._send_snapshot(history, self._run_id)

    def call(self, call: Call) -> None:
        self._answer[call.id], self.calls[call.id] = replace(call, outcome=None), False
        self._parent = f"{call.id}-calls" if call.is_first or not self._parent else self._parent
        self._send(
            core.ToolCallStartEvent(tool_call_id=call.id, tool_call_name=call.tool, parent_message_id=self._parent)
        )
        self._send(core.ToolCallArgsEvent(tool_call_id=call.id, delta=dumps(call.args)))
        self._send(core.ToolCallEndEvent(tool_call_id=call.id))

    def result(self, call: Call) -> None:
        self._answer[call.id], self.calls[call.id] = call, True
        named: Any = {"message_id": f"{call.id}-result", "tool_call_id": call.id}
        self._send(core.ToolCallResultEvent(**named, content=as_text(call.result), role="tool"))

    def status(self, facts: dict[str, Any]) -> None:
        self._send(core.CustomEvent(name="turnkeeper.status", value=facts))

    def ask(self, approvals: list[tuple[Request, Call | None]]) -> None:
        interrupts = [
            core.Interrupt(
                id=request.id,
                reason="tool_call" if call else "confirmation",
                message=(asks := request.model_dump(mode="json")).get("prompt") or f'Approve "{asks["tool"]}"?',
                tool_call_id=call.id if call else None,
                response_schema=_Payload.model_json_schema(),
                expires_at=asks["until"],
                metadata={name: asks[name] for name in ("tool", "args", "pending_messages") if name in asks},
            )
            for request, call in approvals
        ]
        self._send(core.RunFinishedEvent(**self._ids, outcome=core.RunFinishedInterruptOutcome(interrupts=interrupts)))

    def finish(self, status: Status) -> None:
        outcome = core.RunFinishedSuccessOutcome() if status == Status.COMPLETED else core.RunFinishedCancelledOutcome()
        self._send(core.RunFinishedEvent(**self._ids, outcome=outcome))

    def fail(self, message: str) -> None:
        self._send(core.RunErrorEvent(message=message))

    def _send_snapshot(self, history: list[Exchange], run_id: str | None) -> None:
        """The client keeps the order of the messages that it has, so it is emptied first."""
        messages = [
            each for it in history for each in _messages(it, self._answer if it.run_id == run_id else _keyed(it))
        ]
        self._send(core.MessagesSnapshotEvent(messages=[]))
        self._send(core.MessagesSnapshotEvent(messages=messages))

    def _send(self, event: core.BaseEvent) -> None:
        self._events.append(EventEncoder().encode(event))


def _decision(entry: core.ResumeEntry) -> Decision:
    if entry.status == "cancelled":
        return Decision(entry.interrupt_id, approves=False)
    payload = parsed(_Payload, entry.payload)
    return Decision(entry.interrupt_id, payload.approved, payload.reason)


def _piece(part: Any) -> Any:
    if isinstance(part, core.TextPart):
        return part.text
    if isinstance(source := getattr(part, "source", None), core.DataSource):
        return attachments.of_base64(source.value, source.mime_type)
    if isinstance(source, core.UrlSource):
        return attachments.from_a_browser(source.value, source.mime_type)
    raise InvalidInput("A file in a message has its data or its URL as its source.")


def _part(piece: str | attachments.Piece) -> dict[str, Any]:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    sort = (media_type := attachments.media_type_of(piece)).partition("/")[0]
    is_data = "data" in piece
    value = attachments.base64_of(piece) if is_data else piece.get("url", "")
    source = {"type": "data" if is_data else "url", "value": value, "mimeType": media_type}
    return {"type": sort if sort in ("image", "audio", "video") else "document", "source": source}


def _keyed(exchange: Exchange) -> dict[str, str | Call]:
    return {
        it.id if isinstance(it, Call) else f"{exchange.run_id}-text-{at}": it for at, it in enumerate(exchange.answer)
    }


def _messages(exchange: Exchange, answer: dict[str, str | Call]) -> Iterator[Any]:
    if (prompt := exchange.prompt) is not None:
        content: Any = prompt if isinstance(prompt, str) else [*map(_part, attachments.pieces_of(prompt))]
        yield core.UserMessage(id=message_id_of(exchange), content=content, metadata={"pending": exchange.is_pending})
    messages: list[Any] = []
    calls: list[core.ToolCall] = []
    for key, item in answer.items():
        if isinstance(item, str):
            messages.append(core.AssistantMessage(id=key, content=item))
            continue
        if item.is_first:
            messages.append(parent := core.AssistantMessage(id=f"{key}-calls"))
            parent.tool_calls = calls = []
        calls.append(core.ToolCall(id=key, function=core.FunctionCall(name=item.tool, arguments=dumps(item.args))))
        if item.outcome:
            messages.append(core.ToolMessage(id=f"{key}-result", tool_call_id=key, content=as_text(item.result)))
    yield from messages
