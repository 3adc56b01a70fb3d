"""The draining and backlog flags, shared with forked children."""

from __future__ import annotations

import mmap
import time


class SharedFlags:
    def __init__(self) -> None:
        self._shared = memoryview(mmap.mmap(-1, 16)).cast("d")

    def drain(self, seconds: float) -> None:
        """Claim nothing more, and give the turns in flight this long. Safe in a signal handler."""
        deadline = time.monotonic() + seconds
        self._shared[0] = min(self._shared[0] or deadline, deadline)

    @property
    def draining(self) -> bool:
        return self._shared[0] > 0

    @property
    def overdue(self) -> float:
        """Seconds since the time for draining ran out, or 0."""
        return max(0, time.monotonic() - self._shared[0]) if self.draining else 0

    @property
    def no_backlog(self) -> bool:
        """Whether the dispatcher holds no run back, so that a turn may publish its own successor."""
        return self._shared[1] > 0

    @no_backlog.setter
    def no_backlog(self, open: bool) -> None:
        self._shared[1] = float(open)
