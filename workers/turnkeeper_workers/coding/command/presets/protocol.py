"""What Turnkeeper needs to know of a coding agent's CLI. A supervisor imports this, so it uses the standard library."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

Trouble = Literal["rate_limit", "login", "unattended", "error"]


@dataclass(frozen=True)
class Task:
    prompt: str
    program: list[str] | None = None
    """Takes the place of the CLI's name."""
    args: list[str] = field(default_factory=list)
    model: str | None = None
    effort: str | None = None
    read_only: bool = False
    sandboxed: bool = False


@dataclass(frozen=True)
class Invocation:
    argv: list[str]
    stdin: str
    env: dict[str, str] = field(default_factory=dict)
    interrupt: str | None = None
    """What asks the CLI to stop, on its standard input. That then stays open until its report is finished."""


@dataclass
class Report:
    """What an agent's output has said so far."""

    finished: bool = False
    """Its closing record has come, whether of a success or of a failure."""
    text: str = ""
    """Its last answer."""
    session: str | None = None
    model: str | None = None
    usage: dict[str, float] = field(default_factory=dict)
    """Whichever are known of the fields of `Usage`. `input_tokens` includes the cached ones."""
    trouble: Trouble | None = None
    message: str = ""
    """The vendor's words about the trouble."""
    retry_after: float | None = None
    """Seconds until a rate limit or a quota ends."""


class Preset(Protocol):
    """An instance reads the output of one process."""

    report: Report

    @staticmethod
    def invoke(task: Task) -> Invocation: ...

    @staticmethod
    def move_state(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
        """For a sandbox, where the user's home is read-only: the variables that make the CLI write in this folder.

        It copies in the login and the settings that the CLI needs. The folder is new and empty.
        """

    def read(self, line: str, *, stderr: bool) -> str | None:
        """Take in one line, without its ending, and return what the log shows for it. No line makes it raise."""
