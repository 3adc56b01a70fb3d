"""What one turn of an agent has stored, and has yet to store."""

from __future__ import annotations

from typing import Any

from pydantic_ai import ModelMessage, ModelResponse, RunUsage, TextPart

from turnkeeper import transcript
from turnkeeper.encoding import dumps
from turnkeeper.redaction import excerpt
from turnkeeper_workers.engine.turn import Changes, Turn
from turnkeeper_workers.kinds.pydantic_ai import run_state
from turnkeeper_workers.kinds.pydantic_ai.capability import Turnkeeping
from turnkeeper_workers.kinds.pydantic_ai.history import History
from turnkeeper_workers.steps.journal import Journal
from turnkeeper_workers.steps.mailbox import Mailbox
from turnkeeper_workers.steps.streaming import Draft

_TOTALS = ("requests", "tool_calls", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


class Progress:
    def __init__(self, turn: Turn, history: History, journal: Journal, mailbox: Mailbox) -> None:
        self.checkpoint = turn.run.checkpoint or {}
        self.turns = turn.run.turns
        self.changes = Changes()
        self._turns_before = turn.run.turns
        self._unpriced = self.checkpoint.get("unpriced", 0)
        self._history = history
        self._journal = journal
        self._mailbox = mailbox

    @property
    def responded(self) -> bool:
        return self.turns > self._turns_before

    def take(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        return changes

    def note_response(self, message: ModelMessage, draft: Draft | None) -> None:
        self.turns += 1
        if draft:
            self.changes.events += draft.rest()
            self.changes.drafting = False
        if isinstance(message, ModelResponse):
            self._unpriced += message.usage.cost is None or bool(message.usage.unmeasured_requests)
            self.changes.events += _response_events(message, self.turns)

    def note_unusable_response(self, usage: RunUsage, answered: bool) -> None:
        """The provider may have billed a response that the run cannot use. A retry must not forget that."""
        if (dumped := run_state.dump_usage(usage)) != self.checkpoint.get("usage", {}):
            self._unpriced += answered and dumped.get("cost") == self.checkpoint.get("usage", {}).get("cost")
            self.changes.checkpoint = self.checkpoint | {"usage": dumped, "unpriced": self._unpriced}
            self.changes.turns = self.turns + answered

    def note_interrupted(self, draft: Draft) -> None:
        """Keep the text that readers have seen. It is shown in the transcript, and dropped if the run is retried."""
        cut_off = run_state.dump(ModelResponse, ModelResponse([TextPart(draft.text)], state="interrupted"))
        self.changes.checkpoint = self.checkpoint | {"interrupted": cut_off}
        self.changes.events += draft.rest()
        self.changes.drafting = True

    def note_usage(self, usage: RunUsage) -> None:
        totals = {name: getattr(usage, name) for name in (*_TOTALS, "unmeasured_requests")}
        totals |= {"usd": float(usage.cost or 0), "unpriced_requests": self._unpriced}
        self.changes.usage = {name: amount for name, amount in totals.items() if amount}

    def note_checkpoint(self, run: run_state.Run, node: run_state.Node, *, is_last: bool = False) -> None:
        thorough = is_last or run_state.shows_history_before_a_request(run, Turnkeeping)
        records: dict[str, str] = {}
        held, request = run_state.capture(run, node)
        self.checkpoint = {
            **self._history.store(run.all_messages(), request, records, thorough=thorough),
            **self._journal.store_state(records),
            **self._mailbox.store(self.responded),
            **({"unpriced": self._unpriced} if self._unpriced else {}),
            "agent": held,
            "conversation": run.conversation_id,
            "usage": run_state.dump_usage(run.usage),
        }
        self.changes.records |= records
        self.changes.checkpoint, self.changes.turns = self.checkpoint, self.turns
        self.note_usage(run.usage)

    def note_end_of_step(self, run: run_state.Run, node: run_state.Node) -> None:
        self.note_checkpoint(run, node, is_last=True)
        self.changes.records[transcript.turn_name(self.turns)] = dumps(transcript.for_a_fork(self.checkpoint))
        self.changes.drop = self._journal.names()


def _response_events(response: ModelResponse, turn: int) -> list[tuple[str, dict[str, Any]]]:
    usage = response.usage
    tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    used = (dict.fromkeys(tokens) if usage.unmeasured_requests else tokens) | {"usd": usage.cost and float(usage.cost)}
    text = {"text": excerpt(response.text)} if response.text else {}
    called = [
        ("tool.called", {"turn": turn, "call": str(place), "tool": call.tool_name[:200], "args": _arguments(call.args)})
        for place, call in enumerate(response.tool_calls)
    ]
    return [("model.responded", {"turn": turn, "model": response.model_name, **used, **text}), *called]


def _arguments(args: Any) -> str:
    return excerpt(args if isinstance(args, str) else dumps(args or {}))
