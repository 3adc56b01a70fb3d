"""Retry a statement while the database is unreachable."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TypeVar

import tenacity
from cachetools.func import ttl_cache

from turnkeeper.errors import StoreUnavailable
from turnkeeper.redaction import redact

T = TypeVar("T")

log = logging.getLogger("turnkeeper")


def retry_in_outage(action: Callable[[], T], give_up: Callable[[], object]) -> T:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(StoreUnavailable),
        stop=lambda _: bool(give_up()),
        wait=tenacity.wait_random_exponential(0.02, max=1, min=0.01),
        before_sleep=lambda tried: warn(
            "Waiting for the database", tried.outcome.exception() if tried.outcome else None
        ),
        reraise=True,
    )(action)


def warn(what: str, error: BaseException | None) -> None:
    _warn_once(what, redact(str(error) or type(error).__name__))


@ttl_cache(ttl=10)
def _warn_once(what: str, cause: str) -> None:
    """Hundreds of turns meet the same outage, so each warning is logged once in ten seconds."""
    log.warning("%s. %s", what, cause)
