"""Tells the errors of a model's provider that pass from those that do not, for every framework, importing no SDK."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from turnkeeper.model import RunError
from turnkeeper_workers.engine.outcomes import Fail, Retry
from turnkeeper_workers.steps import errors

_SDKS = (
    *("openai.", "anthropic.", "groq.", "mistralai.", "cohere.", "google.genai.", "litellm."),
    *("pydantic_ai.", "langchain_"),
)
"""An error of any other package may be that of a call with effects, which only its author may have repeated."""
_PASSING = {
    *("APIConnectionError", "APIResponseValidationError", "IncompleteStreamError"),
    *("ModelRateLimitError", "ModelUnavailableError", "ModelServerError", "ModelConnectionError"),
    *("ModelRequestTimeout", "ModelEmptyResponseError"),
}
_LASTING = {"ModelQuotaExceededError", "ModelRequestRejectedError"}
_UNREACHABLE = {"TimeoutError", "ConnectionError", "NetworkError", "TimeoutException", "RemoteProtocolError"}
"""Python's own, and those of httpx."""
_SPENT_QUOTA = re.compile(r"insufficient_quota")
_TOO_LARGE = re.compile(r"request too large", re.IGNORECASE)
"""OpenAI's and Groq's words for a request that exceeds the tokens of a whole minute."""
_NO_ANSWER = re.compile(r"expected JSON data|ended without content|No generations found|Unexpected response type")
"""Pydantic AI and LangChain have no class for these."""
_REJECTED = re.compile(r"invalid_request|context_length|authentication|permission|not_found|content_filter|policy")


class PassingError(Exception):
    """The turn is taken again."""


class IncompleteResponse(PassingError):
    """A response broke off before its end, so it is no answer."""


class ServerUnreachable(PassingError):
    """A tool's server could not be connected to, so nothing was asked of it."""

    def __init__(self, name: str, cause: Exception) -> None:
        super().__init__(f"{name} is down, or slow to start: {cause}")


def outcome_of(error: BaseException, max_retries: int, *, of_own_request: bool = False) -> Retry | Fail:
    """`of_own_request` says that the run's own model was being asked, so that no tool can have raised the error."""
    causes = error.exceptions if isinstance(error, BaseExceptionGroup) else [error]
    passing = [cause for cause in causes if _passes(cause, of_own_request)]
    # The models of a fallback are alternatives. Steps that ran side by side all have to succeed.
    has_fallbacks = type(error).__name__ == "FallbackExceptionGroup"
    if not passing or (len(passing) < len(causes) and not has_fallbacks):
        return Fail(_explained(error))
    after = (min if has_fallbacks else max)(map(retry_after, passing))
    is_throttled = _status(error) == 429 or "ModelRateLimitError" in _classes(error)
    return Retry(RunError.of(error), max_retries, after=after, cool_down=is_throttled and of_own_request)


def retry_after(error: BaseException) -> float:
    """The seconds that the server has asked for, or 0."""
    headers = _headers(error)
    given = getattr(error, "retry_after", None) or headers.get("retry-after", "")
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(TypeError, ValueError):
        return max(0.0, float(given))
    with suppress(AttributeError, TypeError, ValueError):
        return max(0.0, (parsedate_to_datetime(given) - datetime.now(UTC)).total_seconds())
    return 0


def is_unreachable(error: BaseException) -> bool:
    """Whether an error of connecting to a server may pass."""
    return any(
        _UNREACHABLE & {each.__name__ for each in type(cause).__mro__}
        or _status_passes(getattr(getattr(cause, "response", None), "status_code", 0))
        for cause in errors.causes(error)
    )


def _passes(error: BaseException, of_own_request: bool) -> bool:
    if isinstance(error, PassingError):
        return True
    classes, text = _classes(error), " ".join(f"{each} {getattr(each, 'body', '')}" for each in _chain(error))
    if classes and (status := _status(error)) is not None:
        if status == 402:  # OpenRouter asks to wait while a key's other requests hold its credit.
            return retry_after(error) > 0
        is_lasting = "ModelQuotaExceededError" in classes or _SPENT_QUOTA.search(text) or _is_too_large(error)
        return _status_passes(status) and not is_lasting and _headers(error).get("x-should-retry") != "false"
    if classes & (_PASSING | _LASTING):
        return not classes & _LASTING
    # An error event within a stream has no status, and a gateway's has no more than a message.
    if any("APIError" in _classes(each) for each in _chain(error)):
        return not (_SPENT_QUOTA.search(text) or _REJECTED.search(text))
    if classes and getattr(error, "is_retryable", False) is True:  # LangChain's own verdict.
        return True
    return (of_own_request or bool(classes)) and _is_no_answer(error)


def _is_no_answer(error: BaseException) -> bool:
    """The connection broke within the body, or a gateway has answered 200 with a blank or a page of its own."""
    if "ModelInvalidResponseError" in _classes(error) and isinstance(getattr(error, "body", None), str):
        return True
    if _NO_ANSWER.search(str(error)):
        return True
    return any(
        _UNREACHABLE & {each.__name__ for each in type(cause).__mro__ if each.__module__.startswith("httpx")}
        or (isinstance(cause, json.JSONDecodeError) and cause.doc.lstrip()[:1] in ("", "<"))
        for cause in _chain(error)
    )


def _is_too_large(error: BaseException) -> bool:
    return _status(error) == 429 and bool(_TOO_LARGE.search(str(error)))


def _explained(error: BaseException) -> RunError:
    found = RunError.of(error)
    if _classes(error) and _is_too_large(error):
        found.message += "\nThis request is larger than the rate limit itself, so waiting would not help. Shorten it."
    return found


def _status_passes(status: int) -> bool:
    return status in (408, 409, 429, 499) or status >= 500


def _chain(error: BaseException) -> Iterator[BaseException]:
    """A framework raises its own error from the SDK's."""
    seen: list[BaseException | None] = [None]
    cause: Any = error
    while cause not in seen:
        yield cause
        seen.append(cause)
        cause = cause.__cause__


def _classes(error: BaseException) -> set[str]:
    return {each.__name__ for each in type(error).__mro__ if f"{each.__module__}.".startswith(_SDKS)}


def _status(error: BaseException) -> int | None:
    """Google's SDK calls it `code`, and OpenRouter puts it there within a stream."""
    found = (getattr(each, name, None) for each in _chain(error) if _classes(each) for name in ("status_code", "code"))
    statuses = (int(each) for each in found if re.fullmatch(r"[45]\d\d", str(each)))  # type: ignore[arg-type]
    return next(statuses, None)


def _headers(error: BaseException) -> dict[str, str]:
    holders = (it for each in _chain(error) for it in (each, getattr(each, "response", None)))
    found: Any = next(filter(None, (getattr(it, "headers", None) for it in holders)), {})
    return {name.lower(): value for name, value in found.items()} if hasattr(found, "items") else {}
