"""What a framework's adapter provides. Everything else, it gets from steps."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from turnkeeper import Run
from turnkeeper.errors import InvalidInput
from turnkeeper.kinds import Kind
from turnkeeper.starts import Prompt, StartOptions
from turnkeeper_workers.engine.outcomes import Block
from turnkeeper_workers.steps.event_loops import Loops
from turnkeeper_workers.steps.recording import Recording
from turnkeeper_workers.steps.turn import AdapterTurn, Steps

if TYPE_CHECKING:
    from turnkeeper_workers.kinds.config import AgentConfig


class Unreadable(Exception):
    """This worker cannot go on from the run's checkpoint. The run blocks, and the checkpoint stays as it is."""

    def block(self, run_id: str) -> Block:
        return Block(
            f"A worker cannot read the run's checkpoint: {self}. Nothing was changed. "
            f"Give the run a worker with the code that wrote it, or with newer code, then: turnkeeper resume {run_id}"
        )


@contextmanager
def reading_a_checkpoint() -> Iterator[None]:
    try:
        yield
    except InvalidInput:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise Unreadable(f"a part of it is missing or has another form ({type(error).__name__})") from error


@dataclass
class Cached:
    """What a worker keeps between the turns of a run or a thread. It only saves reading and parsing."""

    adapter: Adapter
    run_id: str = ""
    records: dict[str, str] = field(default_factory=dict)
    """Those that say what the run has begun with."""
    history: Any = None
    """The adapter's own, with a `size` in bytes."""


@dataclass(frozen=True)
class ModelUse:
    name: str
    """With its provider's, as in `openai:gpt-5`."""
    client: Any = None
    """The provider's own, with a `base_url` and an `api_key`. None if it is made from the environment."""

    @property
    def provider(self) -> str:
        return self.name.partition(":")[0]

    @property
    def key(self) -> tuple[str, ...]:
        """Its provider, server and API key, which is a secret."""
        prefix = self.provider.partition("-")[0].upper()
        found = (
            getattr(self.client, name, "") if self.client else os.environ.get(f"{prefix}_{name.upper()}", "")
            for name in ("base_url", "api_key")
        )
        return self.provider, *map(str, found)


class Adapter(ABC):
    """A process has one for each framework that it runs."""

    kind: ClassVar[Kind]
    format: ClassVar[str]
    """Names the adapter's checkpoints, with their version."""
    takes: ClassVar[frozenset[str]]
    """What a start may give to such a run."""
    has_run_options: ClassVar[bool] = False

    def __init__(self, loops: Loops, *, is_traced: bool) -> None:
        self.loops, self.is_traced = loops, is_traced

    @staticmethod
    @abstractmethod
    def name_of(agent: Any) -> str | None: ...

    @staticmethod
    @abstractmethod
    def output_of(agent: Any, output: Any) -> Any:
        """A run's output, as the agent's own type."""

    @abstractmethod
    def begin(self, config: AgentConfig, steps: Steps, cached: Cached) -> AdapterTurn:
        """Load the checkpoint, on the turn's own thread."""

    @staticmethod
    def models_of(agent: Any) -> list[ModelUse]:
        """All that it may send requests to, for limits and cooldowns."""
        return []

    @staticmethod  # noqa: B027 (most use nothing that could be missing)
    def check() -> None:
        """When a worker starts. Raises `InvalidInput` if the framework's version will not do."""

    def upgrade(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        """A checkpoint of an earlier format, in today's. Any other is returned as it is."""
        return checkpoint

    def may_have_steps(self, checkpoint: dict[str, Any]) -> bool:
        """False saves a read of the journal."""
        return True

    @staticmethod
    async def plain_run(
        config: AgentConfig, prompt: Prompt, options: StartOptions, supplied: Any, recording: Recording
    ) -> dict[str, Any] | None:
        """For the crash test: what `report` would say of a run without Turnkeeper, if there can be one."""
        return None

    @staticmethod
    def report(run: Run) -> dict[str, Any]:
        """For the crash test: what has to be the same in every trial."""
        return {"output": run.output}
