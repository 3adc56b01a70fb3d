"""Warnings of troubles that last."""

from __future__ import annotations

import logging

from cachetools.func import ttl_cache

from turnkeeper.redaction import redact


def warn(what: str, cause: object) -> None:
    _warn_once(what, redact(str(cause) or type(cause).__name__))


@ttl_cache(ttl=10)
def _warn_once(what: str, cause: str) -> None:
    """Hundreds of turns meet the same outage, so each warning is logged once in ten seconds."""
    logging.getLogger("turnkeeper").warning("%s. %s", what, cause)
