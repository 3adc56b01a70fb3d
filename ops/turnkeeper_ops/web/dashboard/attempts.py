"""The lines of a timeline that are tool calls: one for each attempt, with its arguments and how it ended."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime

from turnkeeper import Event
from turnkeeper_ops.web.dashboard.formats import duration

_ENDINGS = {"approval": "asked for approval", "deferred": "left to someone outside", "retry": "told the model to retry"}
_CUTS = {
    "run.recovered": "no result when its worker was lost",
    "run.crashed": "no result when its process crashed",
    "run.suspended": "no result when its worker stopped",
    "run.retrying": "no result when its turn failed",
    "run.failed": "no result when the run failed",
    "run.cancelled": "no result when the run was cancelled",
}


@dataclass
class Entry:
    id: str
    at: datetime
    title: str
    tone: str = ""
    kind: str = "note"
    facts: list[str] = field(default_factory=list)
    text: str | None = None
    code: str | None = None
    run_id: str | None = None
    link: str | None = None
    unfinished: bool = False


@dataclass
class _Call:
    tool: str
    args: str | None
    line: Entry | None
    """That of the attempt under way."""
    request: str | None = None
    notes: list[str] = field(default_factory=list)
    """For the next attempt's line."""


class Calls:
    def __init__(self, lines: list[Entry]) -> None:
        self._lines = lines
        self._calls: dict[str, _Call] = {}
        self._is_between_turns = False

    def follow(self, event: Event, line: Entry | None) -> None:
        """`line` is the event's own, if it has one."""
        data = event.data
        match event.type:
            case "model.responded":
                for call in self._calls.values():
                    call.notes = []
                    if call.line:
                        call.line.unfinished = False
            case "tool.called":
                call = self._calls[data["call"]] = _Call(data["tool"], data["args"], None)
                self._begin(call, event)
            case "tool.finished" | "tool.raised":
                self._end(self._calls.setdefault(data["call"], _Call(data["tool"], None, None)), event)
            case "request.opened" if data["kind"] in ("approval", "external", "unsafe_call"):
                self._note_the_request(event)
            case "request.answered" if line:
                self._note_the_answer(event, line)
            # A graph's calls are asked for in one turn and made in the next, which a clean stop comes between.
            case cause if cause in _CUTS and not (cause == "run.suspended" and self._is_between_turns):
                for call in self._calls.values():
                    if call.line and call.line.unfinished:
                        self._close(call, [_CUTS[cause]], "warn")
                        call.notes = ["again"]
        self._is_between_turns = event.type == "turn.finished"

    def add_those_under_way(self, last: Event) -> None:
        for call in self._calls.values():
            if call.notes and not (call.line or call.request):
                self._begin(call, last)

    def _begin(self, call: _Call, event: Event) -> Entry:
        code, name = None if call.args == "{}" else call.args, f"e{event.seq}-{len(self._lines)}"
        call.line = Entry(name, event.at, call.tool, kind="tool", facts=call.notes, code=code, unfinished=True)
        call.notes = []
        self._lines.append(call.line)
        return call.line

    def _end(self, call: _Call, event: Event) -> None:
        data, line = event.data, call.line or self._begin(call, event)
        ending, error = data.get("ending", "raised"), data.get("error", {})
        line.text = error and f"{error['type']}: {error['message']}"
        tone = "good" if ending in ("returned", "supplied") else "bad" if ending == "raised" else "warn"
        self._close(call, [_ENDINGS.get(ending, ending), duration(data["seconds"])], tone)
        call.notes = ["again"] * (event.type == "tool.raised")

    def _note_the_request(self, event: Event) -> None:
        """Not every framework says which call it is about. It is then the tool's first that nobody was asked about."""
        data = event.data
        alike = (
            it for it in self._calls.values() if it.tool == data["tool"] and not it.request and (it.line or it.notes)
        )
        if call := self._calls.get(data.get("call", "")) or next(alike, None):
            call.request = data["request"]
            if call.line:
                self._close(call, ["put to a person"], "warn")

    def _note_the_answer(self, event: Event, line: Entry) -> None:
        data = event.data
        if call := next((each for each in self._calls.values() if each.request == data["request"]), None):
            line.facts[:0] = [call.tool] * ("tool" not in data)
            line.code = line.code or call.args
            call.request, call.args = None, data.get("args") or call.args
            call.notes = [f"{'edited and ' * ('args' in data)}approved by {data['by']}"] * (
                data["decision"] == "approved"
            )

    @staticmethod
    def _close(call: _Call, facts: list[str], tone: str) -> None:
        assert call.line
        call.line.facts, call.line.tone, call.line.unfinished = [*call.line.facts, *facts], tone, False
        call.line = None
