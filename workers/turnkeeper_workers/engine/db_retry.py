"""Retry a statement while the database is unreachable."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import tenacity

from turnkeeper.errors import StoreUnavailable
from turnkeeper.log import warn

T = TypeVar("T")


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
