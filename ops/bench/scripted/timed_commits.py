"""The agent, in a worker that adds the seconds of each turn's commit to a file in its folder."""

import time
from pathlib import Path
from typing import Any

from turnkeeper_workers.engine.turn import Turn

from scripted import COMMIT_TIMES
from scripted.pydantic_agent import agent

__all__ = ["agent"]

_commit = Turn.commit


def _timed(*arguments: Any, **options: Any) -> Any:
    began = time.perf_counter()
    successor = _commit(*arguments, **options)
    seconds = time.perf_counter() - began
    with Path(COMMIT_TIMES).open("a") as file:
        file.write(f"{seconds}\n")
    return successor


Turn.commit = _timed  # No event says how long a commit took.
