"""What a run goes on from, when it is a follow-up or a later run of a thread. It is the run's record `earlier`."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

from turnkeeper import transcript
from turnkeeper.encoding import dumps
from turnkeeper.transcript import Message

RECORD = "earlier"


@dataclass(frozen=True)
class Earlier:
    """It points at what is stored, and holds only what is not. The conversation is `stored`, `added` and `said`."""

    stored: dict[str, Any] = field(default_factory=dict)
    """The fields of a checkpoint that name its messages and its format."""
    added: list[Message] = field(default_factory=list)
    """Such as the results that close the calls of an answer which was cut off."""
    said: list[dict[str, Any]] = field(default_factory=list)
    """The `content` of each message that has had no answer. One `is_doubtful` if its run failed on it."""
    state: dict[str, Any] | str = field(default_factory=dict)
    """The tools' state, or its record's name."""
    agent: str | None = None
    chain: dict[str, Any] | None = None
    """The framework's own state of that agent, which says more than the transcript."""
    is_whole: bool = False
    """Whether the chain has all of the conversation but `said`."""

    @classmethod
    def loads(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def dumps(self) -> str:
        return dumps({name: value for name, value in vars(self).items() if value})

    def history(self, read: transcript.Read) -> list[Message]:
        return [*transcript.read_all(self.stored, read), *self.added]

    def unanswered(self, *, is_pending: bool = False) -> list[Message]:
        return [transcript.said(each["content"], is_pending=is_pending) for each in self.said]

    def chain_of(self, agent: str, format: str) -> dict[str, Any] | None:
        return self.chain if (agent, format) == (self.agent, self.stored.get("format")) else None

    def without_the_doubtful(self) -> Self:
        return replace(self, said=[each for each in self.said if not each.get("is_doubtful")])

    def copied(self, read: transcript.Read) -> dict[str, str]:
        """The records for a run that has to outlast the one that this points at."""
        state = json.loads(read([self.state])[self.state]) if isinstance(self.state, str) else self.state
        whole = replace(self, stored={"format": self.stored.get("format")}, added=self.history(read), state=state)
        return read(transcript.chain_names(self.chain) if self.chain else []) | {RECORD: whole.dumps()}
