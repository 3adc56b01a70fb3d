"""For how long queues have had no worker."""

from __future__ import annotations

import time
from collections.abc import Iterable

_LONGEST_GAP = 10.0


class UnservedQueues:
    """Only time that this process has watched counts, so a deploy or an outage of the whole fleet is no absence."""

    def __init__(self) -> None:
        self._served_at: dict[str, float] = {}
        self._noted_at = self._watching_since = float("-inf")

    def note(self, served: Iterable[str]) -> None:
        now = time.monotonic()
        if now - self._noted_at > _LONGEST_GAP:
            self._watching_since = now
        self._noted_at = now
        self._served_at |= dict.fromkeys(served, now)

    def served_within(self, seconds: float) -> list[str] | None:
        """None if it has not watched for that long."""
        if self._noted_at - self._watching_since < seconds:
            return None
        return [queue for queue, at in self._served_at.items() if self._noted_at - at < seconds]
