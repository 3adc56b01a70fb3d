"""The kinds of run, and what each needs of the engine. Other code asks for a trait, and never for a kind's name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Kind:
    name: str
    runs_user_code: bool = False
    """It is started by name and runs in a worker's process. It counts turns, takes messages, and can be forked."""
    has_transcript: bool = False
    has_process: bool = False
    """It is one supervised process: it runs once, has a log, and calls no hooks."""
    has_workspace: bool = False
    """It works on one repository, can be merged, and launches its children afresh when it is retried."""
    has_jobs: bool = False

    @property
    def supervises(self) -> bool:
        """It has a report, and is told when a run below it stands still or goes on again."""
        return self.has_workspace or self.has_jobs

    @property
    def cleans_up(self) -> bool:
        """A cancel may take turns of its own, which runs above it wait for."""
        return self.has_process or self.supervises


AGENT = Kind("agent", runs_user_code=True, has_transcript=True)
WORKFLOW = Kind("workflow", runs_user_code=True)
COMMAND = Kind("command", has_process=True)
JOB = Kind("job", has_workspace=True)
PLAN = Kind("plan", has_jobs=True)

BY_NAME = {kind.name: kind for kind in (AGENT, WORKFLOW, COMMAND, JOB, PLAN)}


def of(run: Any) -> Kind:
    """The kind of a run, a row or a claim."""
    return BY_NAME[run.kind]
