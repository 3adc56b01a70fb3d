import inspect
import itertools
import os
import signal
from contextlib import contextmanager


def around(original, context):
    """A function or a coroutine function, with each call inside `context(*its arguments)`."""

    def call(*args, **kwargs):
        with context(*args, **kwargs):
            return original(*args, **kwargs)

    async def await_call(*args, **kwargs):
        with context(*args, **kwargs):
            return await original(*args, **kwargs)

    return await_call if inspect.iscoroutinefunction(original) else call


def die_at(when, number, owner, name, counts=lambda *_, **__: True):
    """Kill this process `before` or `after` the call of a function that has this number."""
    crossings = itertools.count(1)

    @contextmanager
    def crossing(*args, **kwargs):
        fatal = counts(*args, **kwargs) and next(crossings) == number
        if not (fatal and when == "before"):
            yield
        if fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, name, around(getattr(owner, name), crossing))
