"""What an error of git's means for a run."""

from __future__ import annotations

from turnkeeper.model import RunError
from turnkeeper_workers.coding.git.program import RemoteError
from turnkeeper_workers.engine.outcomes import Block, Fail, Retry
from turnkeeper_workers.engine.turn import Turn

_RETRIES = 3


def outcome_of(error: Exception, turn: Turn) -> Retry | Block | Fail:
    """The work so far is sound, so the run does not fail. Only a clean-up gives up, and leaves its workspace."""
    failure = RunError(type=type(error).__name__, message=str(error))
    if turn.run.cancel_requested:
        return Fail(failure)
    if isinstance(error, RemoteError) and turn.run.retries < min(_RETRIES, turn.max_retries):
        return Retry(failure, _RETRIES, error.retry_after)
    return Block(f"{str(error).rstrip('.')}. Once that is mended: turnkeeper resume {turn.run.id}")
