"""What a run goes on from, when it is a follow-up or a later run of a thread. It is the run's record `earlier`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from turnkeeper import transcript
from turnkeeper.encoding import dumps
from turnkeeper.transcript import Message

RECORD = "earlier"
TRIES = "tries"
"""The record that counts how often a run has failed with doubtful messages, before any response."""


def is_leaving_out(records: Mapping[str, str]) -> bool:
    """Only after two failures, since one may have been by chance."""
    return int(records.get(TRIES, 0)) >= 2


def has_had_a_response(usage: Mapping[str, Any], checkpoint: Mapping[str, Any]) -> bool:
    return bool(usage.get("requests") or "interrupted" in checkpoint) and not checkpoint.get("is_refused")


@dataclass(frozen=True)
class Earlier:
    """It points at what is stored, and holds only what is not. The conversation is `stored`, `added` and `said`."""

    stored: dict[str, Any] = field(default_factory=dict)
    """The fields of a checkpoint that name its messages and its format."""
    added: list[Message] = field(default_factory=list)
    """Such as the results that close the calls of an answer which was cut off."""
    said: list[Any] = field(default_factory=list)
    """The content of each message that no run has taken in."""
    state: dict[str, Any] | str = field(default_factory=dict)
    """The tools' state, or its record's name."""
    agent: str | None = None
    chain: dict[str, Any] | None = None
    """The framework's own state of that agent, which says more than the transcript."""
    is_whole: bool = False
    """Whether the chain has all of the conversation but `said`."""
    writes: list[Any] = field(default_factory=list)
    """What a graph's finished nodes had written since the chain was stored."""
    proven: dict[str, Any] | None = None
    """The same fields from before the messages that no model has responded to, if there are any such."""

    @classmethod
    def loads(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def dumps(self) -> str:
        return dumps(self._fields())

    def history(self, read: transcript.Read) -> list[Message]:
        return [*transcript.read_all(self.stored, read), *self.added]

    def unanswered(self, *, is_pending: bool = False) -> list[Message]:
        return [transcript.said(content, is_pending=is_pending) for content in self.said]

    def chain_of(self, agent: str, format: str) -> dict[str, Any] | None:
        return self.chain if (agent, format) == (self.agent, self.stored.get("format")) else None

    def doubting_all_since(self, before: Self) -> Self:
        return replace(self, proven=before._fields() if before.proven is None else before.proven)

    def without_the_doubtful(self) -> Self:
        """Numbers go on, and the chain is begun anew, since the runs that are passed over keep their records."""
        proven = type(self)(**(self.proven or {}))
        stored = proven.stored | {"next_message": self.stored.get("next_message", 0)}
        return replace(
            proven, stored=stored, state=self.state, chain=proven.chain and proven.chain | {"is_closed": True}
        )

    def copied(self, read: transcript.Read) -> dict[str, str]:
        """The records for a run that has to outlast the one that this points at."""
        proven = None if self.proven is None else type(self)(**self.proven)._whole(read)
        chains = [each.chain for each in (self, proven) if each and each.chain]
        whole = replace(self._whole(read), proven=proven._fields() if proven else None)
        return read([name for chain in chains for name in transcript.chain_names(chain)]) | {RECORD: whole.dumps()}

    def _whole(self, read: transcript.Read) -> Self:
        state = json.loads(read([self.state])[self.state]) if isinstance(self.state, str) else self.state
        return replace(self, stored={"format": self.stored.get("format")}, added=self.history(read), state=state)

    def _fields(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if value}
        return fields | ({} if self.proven is None else {"proven": self.proven})
