import itertools
import os
import signal


def die_at(when, number, owner, name, counts=lambda *_, **__: True):
    """Kill this process `before` or `after` the call of a function that has this number."""
    original, crossings = getattr(owner, name), itertools.count(1)

    def crossing(*args, **kwargs):
        fatal = counts(*args, **kwargs) and next(crossings) == number
        if not (fatal and when == "before"):
            result = original(*args, **kwargs)
        if fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, crossing)
