"""The UI message stream of Vercel's AI SDK. An answer is one message, whose id is the run's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from pydantic import BaseModel, Field, StrictBool
from pydantic_ai.ui.vercel_ai import response_types as chunks

from turnkeeper import attachments
from turnkeeper.chat.protocol import Decision, Posted, Writer, as_text, message_id_of, parsed
from turnkeeper.errors import InvalidInput
from turnkeeper.model import Request, Status
from turnkeeper.store.thread.exchanges import Call, Exchange

DISCARDED = "\n\n[This text is not part of the answer.]\n\n"


class _Approval(BaseModel):
    id: str
    approved: StrictBool | None = None
    reason: str | None = None


class _Part(BaseModel):
    """Pydantic AI's own models refuse what a newer SDK adds."""

    type: str
    text: str = ""
    url: str = ""
    media_type: str | None = Field(None, alias="mediaType")
    call_id: str | None = Field(None, alias="toolCallId")
    state: str = ""
    approval: _Approval | None = None


class _Message(BaseModel):
    id: str
    role: str
    parts: list[_Part]


class _Body(BaseModel):
    id: str | None = None
    messages: list[Any] = Field(min_length=1)
    trigger: str | None = None
    message_id: str | None = Field(None, alias="messageId")
    deps: Any = None


class _ResetStep(chunks.BaseChunk):
    type: str = "reset-step"


class VercelWriter(Writer):
    headers: ClassVar[dict[str, str]] = {"x-vercel-ai-ui-message-stream": "v1"}

    def __init__(self, sdk_version: int) -> None:
        super().__init__()
        self._version = sdk_version
        self._writing: set[str] = set()
        self._step: list[str] | None = None
        """The texts and calls of the message's last step."""
        self._decided: dict[str, Decision] = {}
        """By call."""
        self._void: set[str] = set()

    def read(self, body: Any) -> None:
        given = parsed(_Body, body)
        named = [it for it in given.messages if isinstance(it, dict) and it.get("id") == given.message_id]
        regenerates = given.trigger == "regenerate-message"
        message = parsed(_Message, (named if given.message_id and named and not regenerates else given.messages)[-1])
        self.posted = Posted(given.id, regenerates=regenerates, deps=given.deps)
        if message.role == "user":
            self.posted.message_id, self.posted.content = message.id, [*filter(None, map(_piece, message.parts))]
            return
        self.posted.run_id = message.id
        for place, part in enumerate(message.parts):
            self._step = [] if part.type == "step-start" else [*(self._step or ()), part.call_id or ""]
            if part.type == "text" and not part.text.endswith(DISCARDED):
                self.texts[f"posted-{place}"] = part.text
            elif part.call_id:
                self.calls[part.call_id] = part.state.startswith("output-")
            if part.state == "approval-responded" and part.call_id and (it := part.approval):
                self._decided[part.call_id] = Decision(it.id, bool(it.approved), it.reason)
        self.posted.decisions = [*self._decided.values()]

    @staticmethod
    def history(exchanges: list[Exchange]) -> list[dict[str, Any]]:
        return [message for exchange in exchanges for message in _messages(exchange)]

    def note_decision(self, decision: Decision, *, has_counted: bool) -> None:
        self._void.update([] if has_counted else [decision.request])

    def begin(self, exchange: Exchange, history: Callable[[], list[Exchange]]) -> None:
        self._send(chunks.StartChunk(message_id=exchange.run_id))
        for call_id, decision in self._decided.items():
            if call_id == decision.request:  # It is no call of the model's, so no result will come for it.
                is_void = call_id in self._void
                said = "It had been decided already, or had timed out." if is_void else "Approved"
                self.result(Call(call_id, "", None, outcome="failed" if is_void else "success", result=said))

    def write(self, key: str, text: str) -> None:
        if key not in self.texts:
            self._add_to_step(key, is_new=True)
            self._send(chunks.TextStartChunk(id=key))
            self._writing.add(key)
        self.texts[key] = self.texts.get(key, "") + text
        self._send(chunks.TextDeltaChunk(id=key, delta=text))

    def end_text(self, key: str) -> None:
        if key in self._writing:
            self._writing.remove(key)
            self._send(chunks.TextEndChunk(id=key))

    def retract(self, key: str) -> None:
        """The protocol can take back only a whole last step, and before version 7 nothing. Then the text is marked."""
        text = self.texts.pop(key)
        if self._version >= 7 and self._step == [key] and self._writing <= {key}:
            self._step, self._writing = [], set()
            self._send(_ResetStep())
            return
        if key not in self._writing:
            self._send(chunks.TextStartChunk(id=key))  # An ended part takes no more, so a new one quotes it.
            self._send(chunks.TextDeltaChunk(id=key, delta=f'"{text[:60]}{"…" * (len(text) > 60)}"'))
        self._writing.discard(key)
        self._send(chunks.TextDeltaChunk(id=key, delta=DISCARDED))
        self._send(chunks.TextEndChunk(id=key, provider_metadata={"turnkeeper": {"void": True}}))

    def call(self, call: Call) -> None:
        self._add_to_step(call.id, is_new=call.is_first)
        self.calls[call.id] = False
        # The worker runs it, so the front end's own `onToolCall` must not.
        named: Any = {"tool_call_id": call.id, "tool_name": call.tool, "provider_executed": True}
        self._send(chunks.ToolInputAvailableChunk(**named, input=call.args))

    def result(self, call: Call) -> None:
        self.calls[call.id], decision = True, self._decided.get(call.id)
        if call.outcome == "denied" or (decision and not decision.approves and decision.request not in self._void):
            self._send(chunks.ToolOutputDeniedChunk(tool_call_id=call.id))
        elif call.outcome == "success":
            self._send(chunks.ToolOutputAvailableChunk(tool_call_id=call.id, output=_output(call)))
        else:
            self._send(chunks.ToolOutputErrorChunk(tool_call_id=call.id, error_text=as_text(call.result)))

    def status(self, facts: dict[str, Any]) -> None:
        self._send(chunks.MessageMetadataChunk(message_metadata=facts))

    def ask(self, approvals: list[tuple[Request, Call | None]]) -> None:
        """The SDK sends the decisions only once nothing else in the last step is open. Else they get a step."""
        waiting = {each for each in self._step or () if self.calls.get(each) is False}
        are_on_calls = waiting == {call and call.id for _, call in approvals}
        for place, (request, call) in enumerate(approvals):
            if call is None or not are_on_calls:
                asks = request.model_dump()
                args = {"question": asks["prompt"], "details": asks["args"]} if "prompt" in asks else asks["args"]
                call = Call(request.id, asks["tool"], args, is_first=not place)
                if call.id not in self.calls:
                    self.call(call)
            self._send(chunks.ToolApprovalRequestChunk(approval_id=request.id, tool_call_id=call.id))
        self._end(chunks.FinishChunk(finish_reason="tool-calls"))

    def finish(self, status: Status) -> None:
        self._end(chunks.FinishChunk(finish_reason="stop") if status == Status.COMPLETED else chunks.AbortChunk())

    def fail(self, message: str) -> None:
        self._end(chunks.ErrorChunk(error_text=message))

    def _add_to_step(self, item: str, *, is_new: bool) -> None:
        if self._step is None or (is_new and self._step):
            if self._step and not self._writing:  # It would make the SDK forget the texts that are being written.
                self._send(chunks.FinishStepChunk())
            self._send(chunks.StartStepChunk())
            self._step = []
        self._step.append(item)

    def _end(self, chunk: chunks.BaseChunk) -> None:
        self._send(chunk)
        self._send(chunks.DoneChunk())

    def _send(self, chunk: chunks.BaseChunk) -> None:
        self._events.append(f"data: {chunk.encode(self._version)}\n\n")


def _piece(part: _Part) -> Any:
    if part.type not in ("text", "file"):
        raise InvalidInput(f"A message holds texts and files, and this one has a part of the type {part.type!r:.80}.")
    return part.text if part.type == "text" else attachments.from_a_browser(part.url, part.media_type)


def _output(call: Call) -> Any:
    """The encoder leaves None out, and the SDK wants a value."""
    return "" if call.result is None else call.result


def _messages(exchange: Exchange) -> Iterator[dict[str, Any]]:
    if exchange.prompt is not None:
        parts = [
            {"type": "text", "text": it}
            if isinstance(it, str)
            else {"type": "file", "url": attachments.url_of(it) or "", "mediaType": attachments.media_type_of(it)}
            for it in attachments.pieces_of(exchange.prompt)
        ]
        metadata = {"pending": exchange.is_pending}
        yield {"id": message_id_of(exchange), "role": "user", "parts": parts, "metadata": metadata}
    if exchange.answer or exchange.status.ended:
        parts = [part for item in exchange.answer for part in _parts(item)]
        yield {"id": exchange.run_id, "role": "assistant", "parts": parts, "metadata": {"status": exchange.status}}


def _parts(item: str | Call) -> Iterator[dict[str, Any]]:
    if isinstance(item, str) or item.is_first:
        yield {"type": "step-start"}
    if isinstance(item, str):
        yield {"type": "text", "text": item, "state": "done"}
        return
    endings: dict[str | None, dict[str, Any]] = {
        None: {"state": "input-available"},
        "success": {"state": "output-available", "output": _output(item)},
        "denied": {"state": "output-denied", "approval": {"id": item.id, "approved": False}},
    }
    ending = endings.get(item.outcome) or {"state": "output-error", "errorText": as_text(item.result)}
    yield {"type": f"tool-{item.tool}", "toolCallId": item.id, "input": item.args, "providerExecuted": True, **ending}
