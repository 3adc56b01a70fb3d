"""Reads a Redis URL the same way for the leases and for the broker."""

from __future__ import annotations

from typing import Any
from urllib.parse import parse_qsl, urlencode

from turnkeeper.errors import InvalidInput
from turnkeeper.settings import ONE_PRIMARY

_CHECKS = ("required", "optional", "none")


def verified(url: str) -> str:
    """Kombu checks no certificate unless it is told to, and redis-py does not know Celery's spelling of that."""
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    if url.startswith("redis://") and any(name.startswith("ssl_") for name in options):
        raise InvalidInput("A Redis URL has ssl_ options, and starts with redis://. For TLS, start it with rediss://")
    if not url.startswith("rediss://"):
        return url
    if (check := options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")) not in _CHECKS:
        raise InvalidInput(f"A Redis URL's ssl_cert_reqs is one of {', '.join(_CHECKS)}, not {check!r:.40}.")
    return f"{address}?{urlencode(options | {'ssl_cert_reqs': check})}"


def check_mode(info: dict[str, Any]) -> None:
    """`info` is the server's answer to INFO. Valkey has another name for the field."""
    if (mode := info.get("redis_mode") or info.get("server_mode")) in ("cluster", "sentinel"):
        raise InvalidInput(f"The Redis server is in {mode} mode. {ONE_PRIMARY}.")
