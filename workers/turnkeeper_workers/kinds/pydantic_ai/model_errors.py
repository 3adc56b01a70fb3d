"""Tells the errors that pass from those that do not."""

from __future__ import annotations

from pydantic_ai.capabilities.retry_on_model_errors import TRANSIENT_MODEL_ERRORS
from pydantic_ai.exceptions import (
    FallbackExceptionGroup,
    ModelAPIError,
    ModelHTTPError,
    ModelQuotaExceededError,
    ModelRateLimitError,
    ModelRequestTimeout,
)

from turnkeeper.model import RunError
from turnkeeper_workers.engine.outcomes import Fail, Retry

_PASSING_STATUS = (408, 409, 429)


def outcome_of(error: BaseException, max_retries: int, from_own_model: bool) -> Retry | Fail:
    causes = error.exceptions if isinstance(error, FallbackExceptionGroup) else [error]
    if not (passing := [cause for cause in causes if _passes(cause)]):
        return Fail(RunError.of(error))
    waits = [cause.retry_after or 0 if isinstance(cause, ModelAPIError) else 0 for cause in passing]
    throttled = isinstance(error, ModelRateLimitError) or getattr(error, "status_code", None) == 429
    return Retry(RunError.of(error), max_retries, after=min(waits), cool_down=throttled and from_own_model)


def _passes(error: BaseException) -> bool:
    if isinstance(error, ModelQuotaExceededError):  # A 429 too, but one that lasts until someone pays.
        return False
    if isinstance(error, ModelHTTPError) and (error.status_code in _PASSING_STATUS or error.status_code >= 500):
        return error.provider_retry_hint is not False
    return isinstance(error, (*TRANSIENT_MODEL_ERRORS, ModelRequestTimeout))


def tool_timeout(tool: str, seconds: float) -> Fail:
    message = (
        f'The tool "{tool}" did not return within {seconds:g} s, and may still be running. '
        "Raise tool_timeout if it needs longer, then `turnkeeper retry` the run."
    )
    return Fail(RunError(type="ToolTimeout", message=message))


def model_timeout(seconds: float, max_retries: int) -> Retry:
    message = f"The model did not answer within {seconds:g} s. Raise model_timeout if it needs longer."
    return Retry(RunError(type="ModelTimeout", message=message), max_retries)


def loop_blocked(where: str, max_retries: int) -> Retry:
    message = f"Code at {where} has blocked the worker's event loop past the time limit. Restart that worker."
    return Retry(RunError(type="LoopBlocked", message=message), max_retries)


def turn_limit(turns: int) -> Fail:
    message = (
        f"The agent has taken its {turns} turns without an answer. If the limit is the worker's, raise max_turns there "
        "and retry the run. A limit that can be raised for one run is a budget of turns."
    )
    return Fail(RunError(type="TurnLimitExceeded", message=message))
