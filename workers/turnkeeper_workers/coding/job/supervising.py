"""What a job's turn and a plan's have in common."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from turnkeeper.plans.schema import stored
from turnkeeper_workers.coding.host import Host
from turnkeeper_workers.engine.fleet import Fleet
from turnkeeper_workers.engine.turn import Changes, Turn


class SupervisingTurn:
    state: BaseModel

    def __init__(self, turn: Turn, host: Host) -> None:
        self.id, self.turn, self.host, self.fleet = turn.run.id, turn, host, Fleet(turn)

    @property
    def changes(self) -> Changes:
        return self.turn.changes

    def checkpoint(self) -> dict[str, Any]:
        return stored(self.state)

    def store(self) -> None:
        """Write what has changed so far, in the middle of the turn."""
        changes, self.turn.changes = self.changes, Changes()
        changes.checkpoint = self.checkpoint()
        self.turn.save(changes)

    def emit(self, type: str, /, **data: Any) -> None:
        self.changes.events.append((type, data))
