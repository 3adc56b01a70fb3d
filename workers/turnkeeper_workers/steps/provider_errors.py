"""Tells the errors of a model's provider that pass from those that do not, without importing any SDK."""

from __future__ import annotations

from contextlib import suppress

from turnkeeper.model import RunError
from turnkeeper_workers.engine.outcomes import Fail, Retry

_SDKS = ("openai", "anthropic", "groq", "mistralai", "cohere", "pydantic_ai")
"""An error of any other package may be that of a call with effects, which only its author may have repeated."""
_UNREACHABLE = {"APIConnectionError", "ModelConnectionError"}


class IncompleteResponse(Exception):
    """A response broke off before its end, so it is no answer. The request is made again."""


def status_passes(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def outcome_of(error: BaseException, max_retries: int) -> Retry | Fail:
    causes = error.exceptions if isinstance(error, BaseExceptionGroup) else [error]
    if all(map(_passes, causes)):
        return Retry(RunError.of(error), max_retries, after=max(map(retry_after, causes)))
    return Fail(RunError.of(error))


def retry_after(error: BaseException) -> float:
    """The seconds that the server has asked for, or 0."""
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    with suppress(AttributeError, TypeError, ValueError):
        return max(0.0, float(getattr(error, "retry_after", None) or headers.get("retry-after")))  # type: ignore[arg-type]
    return 0


def _passes(error: BaseException) -> bool:
    if isinstance(error, IncompleteResponse):
        return True
    classes = {each.__name__ for each in type(error).__mro__ if each.__module__.partition(".")[0] in _SDKS}
    if not classes or "insufficient_quota" in str(error):  # A 429 too, but one that lasts until someone pays.
        return False
    status = getattr(error, "status_code", None)
    return status_passes(status) if isinstance(status, int) else bool(classes & _UNREACHABLE)
