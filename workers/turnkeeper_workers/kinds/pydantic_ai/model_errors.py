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
from turnkeeper_workers.steps.provider_errors import status_passes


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
    if isinstance(error, ModelHTTPError) and status_passes(error.status_code):
        return error.provider_retry_hint is not False
    return isinstance(error, (*TRANSIENT_MODEL_ERRORS, ModelRequestTimeout))
