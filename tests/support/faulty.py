"""The scripted agent in a faulty worker. FAULT is `twice`, or `before:` or `after:` a boundary and its number."""

import os
import signal
from collections import Counter

from celery.worker.request import Request

from support.scripted import agent
from turnkeeper.store import turns
from turnkeeper_workers.engine.turn import Turn
from turnkeeper_workers.worker.broker import CeleryBroker

__all__ = ["agent"]

BOUNDARIES = {
    "claim": (turns, "claim"),
    "save": (Turn, "save"),
    "commit": (Turn, "commit"),
    "acknowledge": (Request, "acknowledge"),
}
passed = Counter()


def die_at(when, boundary, number):
    owner, name = BOUNDARIES[boundary]
    original = getattr(owner, name)

    def crossing(*args, **kwargs):
        passed[boundary] += 1
        fatal = passed[boundary] == int(number)
        if not (fatal and when == "before"):
            result = original(*args, **kwargs)
        if fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, crossing)


if os.environ["FAULT"] == "twice":
    publish = CeleryBroker.publish
    CeleryBroker.publish = lambda broker, tickets: publish(broker, tickets * 2)
else:
    die_at(*os.environ["FAULT"].split(":"))
