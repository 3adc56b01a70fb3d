"""What a command's run is started with, and what it ends with."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from turnkeeper import kinds
from turnkeeper.encoding import digest, dumps
from turnkeeper.starts import NewRun
from turnkeeper_workers.coding.command.sandbox import Sandbox

DEFAULT_TIMEOUT = 2 * 3600


class Assignment(BaseModel):
    """What makes a command a coding agent."""

    name: str
    prompt: str
    preset: str | None = None
    args: list[str] = []
    model: str | None = None
    effort: str | None = None
    read_only: bool = False
    cooldown: float = 60
    """After a rate limit that does not say when it ends."""


class CommandOrder(BaseModel):
    command: str | list[str] | None = None
    agent: Assignment | None = None
    folder: str
    env: dict[str, str] = {}
    timeout: float = DEFAULT_TIMEOUT
    budget_seconds: float | None = None
    stall: float | None = None
    sandbox: Sandbox | None = None
    blocks_if_lost: bool = False
    withheld: list[str] = []
    """The variables with forges' tokens."""
    token: list[str] = []
    """It gets the token that the first of these has, in the last."""

    @property
    def argv(self) -> list[str] | None:
        return ["/bin/sh", "-c", self.command] if isinstance(self.command, str) else self.command


class Result(BaseModel):
    """A command's output, also when it has failed."""

    code: int | None = None
    seconds: float = 0
    tail: str = ""
    """The end of its log."""
    answer: str = ""
    """An agent's last words: for a plain command, the end of its standard output."""
    session: str | None = None
    verdict: dict[str, Any] | None = None


def command_run(name: str, order: CommandOrder, queue: str) -> NewRun:
    record = dumps(order.model_dump(mode="json", exclude_defaults=True))
    return NewRun(kinds.COMMAND.name, name, {"input": record}, digest(record), queue=queue, pinned=True)
