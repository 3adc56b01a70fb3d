"""Retry a statement while the database is unreachable."""

from __future__ import annotations

import logging
import random
import time
from collections.abc import Callable
from typing import TypeVar

from turnkeeper.errors import StoreUnavailable
from turnkeeper.redaction import redact

T = TypeVar("T")

log = logging.getLogger("turnkeeper")
_last_warned: dict[str, float] = {}


def retry_in_outage(action: Callable[[], T], give_up: Callable[[], object]) -> T:
    """Repeat an action until the database answers."""
    delay = 0.02
    while True:
        try:
            return action()
        except StoreUnavailable as error:
            if give_up():
                raise
            warn("Waiting for the database", error)
        time.sleep(delay * random.uniform(0.5, 1))
        delay = min(delay * 2, 1)


def warn(what: str, error: BaseException) -> None:
    """Hundreds of turns meet the same outage, so each warning is logged once in ten seconds."""
    if time.monotonic() - _last_warned.get(what, float("-inf")) >= 10:
        _last_warned[what] = time.monotonic()
        log.warning("%s. %s", what, redact(str(error) or type(error).__name__))
