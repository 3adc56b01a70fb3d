"""One module a contestant. Each has `enter(folder)`, a context manager that starts it and gives a `Contestant`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Contestant:
    run: Callable[[int], Awaitable[str]]
    """Run the scripted agent for this many turns, and return its answer."""
    processes: dict[str, int] = field(default_factory=dict)
    """The process id of each server and worker, by the name to report it under."""
    stored_bytes: Callable[[], int] = lambda: 0
    """How much its store has grown since it started."""
