"""What a run has stored of a framework that keeps a state of its own beside the conversation."""

from __future__ import annotations

from dataclasses import dataclass, field

from turnkeeper_workers.steps.carried import Carried
from turnkeeper_workers.steps.conversation import Transcript
from turnkeeper_workers.steps.turn import Steps


@dataclass
class History:
    carried: Carried = field(default_factory=Carried)
    """The framework's state. A checkpoint names it as `input` while the run is under way, and then as `final`."""
    transcript: Transcript = field(default_factory=Transcript)

    @classmethod
    def load(cls, steps: Steps, cached: History | None) -> History:
        checkpoint = steps.checkpoint
        # With no checkpoint, a restored database may have lost what this worker has stored.
        history = cached if checkpoint and cached else cls()
        history.carried.load(checkpoint.get("input") or checkpoint.get("final"), steps.turn.read)
        history.transcript.load(checkpoint, steps.turn.read)
        return history

    @property
    def size(self) -> int:
        return self.carried.size
