"""Names in a message, however many there are."""

from __future__ import annotations

from collections.abc import Iterable


def listed(paths: Iterable[str], most: int = 20) -> str:
    names = sorted(paths)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
