"""Waits for a condition without stopping the driver's event loop."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

LONGEST_SECONDS = 1800


async def until(condition: Callable[[], T], what: str, seconds: float = LONGEST_SECONDS, pause: float = 0.05) -> T:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        await asyncio.sleep(pause)
    return value
