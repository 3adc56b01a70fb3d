"""What a run has stored of a framework that keeps a state of its own beside the conversation."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from turnkeeper import transcript
from turnkeeper.encoding import dumps
from turnkeeper.transcript import Message
from turnkeeper_workers.steps import conversation
from turnkeeper_workers.steps.carried import Carried
from turnkeeper_workers.steps.turn import Steps


@dataclass
class History:
    carried: Carried = field(default_factory=Carried)
    """The framework's state. A checkpoint names it as `input` while the run is under way, and then as `final`.

    Until the run has stored one, it is that of the run before, if that was the same agent's.
    """
    transcript: conversation.Transcript = field(default_factory=conversation.Transcript)

    @classmethod
    def load(cls, steps: Steps, cached: History | None, format: str) -> History:
        checkpoint, history = steps.checkpoint, cached or cls()
        chain = checkpoint.get("input") or checkpoint.get("final")
        history.carried.load(chain or steps.earlier.chain_of(steps.turn.run.name, format), steps.turn.read)
        history.transcript.load(checkpoint if "history" in checkpoint else steps.stored_before(format), steps.turn.read)
        return history

    @property
    def size(self) -> int:
        return self.carried.size

    def lacking(self, steps: Steps, shown: Callable[[], list[Message]]) -> tuple[list[Message], bool]:
        """For a first turn: what was said and done before that the state lacks, and whether that is all of it.

        `shown` gives the state's own messages. An answer that was cut off has got further than its last state.
        """
        earlier, has_state = steps.earlier, self.carried.text != "null"
        if has_state and earlier.is_whole:
            return earlier.unanswered(), False
        messages = steps.history_before()
        if has_state:
            parts, known = transcript.parts_of(messages), json.loads(dumps(transcript.parts_of(shown())))
            if len(known) <= len(parts) and all(
                own == {name: part.get(name) for name in own} for own, part in zip(known, parts, strict=False)
            ):
                return conversation.messages_of(parts[len(known) :]) + earlier.unanswered(), False
        return messages + earlier.unanswered(), True
