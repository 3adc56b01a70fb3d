"""How a stage's child has ended, in the same terms for a command and for a registered agent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from turnkeeper import kinds, spool
from turnkeeper.encoding import dumps
from turnkeeper.model import RunError, RunInfo, Status
from turnkeeper.plans.states import Launch
from turnkeeper.redaction import redact_answer
from turnkeeper_workers.coding.command.collecting import INTERRUPTED
from turnkeeper_workers.coding.command.order import Result
from turnkeeper_workers.coding.job.context import JobTurn

_TAIL_CHARACTERS = 16_000


@dataclass
class StageResult:
    launch: Launch
    error: RunError | None
    result: Result

    @classmethod
    def of(cls, job: JobTurn, launch: Launch, child: RunInfo) -> StageResult:
        error = child.error
        if child.status == Status.CANCELLED:
            error = (
                INTERRUPTED
                if job.fleet.was_swept(child.id)
                else RunError(type="Cancelled", message="It was cancelled.")
            )
        if kinds.of(child).has_process:
            return cls(launch, error, Result.model_validate(child.output or {}))
        answer = redact_answer(child.output if isinstance(child.output, str) else dumps(child.output or ""))
        verdict = spool.take(job.workspace.verdict_of(child.id))
        tail = answer[-_TAIL_CHARACTERS:] if child.output else ""
        return cls(launch, error, Result(seconds=child.usage.seconds, tail=tail, answer=answer, verdict=verdict))

    @property
    def failure(self) -> str | None:
        return self.error.message if self.error else None

    def record(self, job: JobTurn, failure: str | None, **facts: Any) -> None:
        launch, result = self.launch, self.result
        known = {"run_id": launch.child, "agent": launch.agent, "session": result.session, "cache": launch.cache}
        job.record(launch.activity, failure, result.tail, seconds=round(result.seconds, 3), **known, **facts)
