"""A kombu transport for one process. It is woken where the stock memory transport polls."""

from __future__ import annotations

import threading
from contextlib import suppress
from queue import Empty
from typing import Any

from kombu.transport import memory, virtual

TRANSPORT = f"{__name__}:Transport"
_LOOK_SECONDS = 0.1
"""Celery looks for a shutdown each time that draining times out."""

_stirred = threading.Event()


class QoS(virtual.QoS):  # type: ignore[misc]
    def ack(self, delivery_tag: str) -> None:
        super().ack(delivery_tag)
        _stirred.set()  # A slot is free.


class Channel(memory.Channel):  # type: ignore[misc]
    QoS = QoS

    def _put(self, queue: str, message: Any, **options: Any) -> None:
        super()._put(queue, message, **options)
        _stirred.set()


class Transport(memory.Transport):  # type: ignore[misc]
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        _stirred.clear()
        with suppress(Empty):
            self.cycle.get(self._deliver, timeout=timeout)
            return
        _stirred.wait(_LOOK_SECONDS)
        raise TimeoutError
