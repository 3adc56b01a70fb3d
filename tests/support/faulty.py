"""The scripted agent in a faulty worker. FAULT is `twice`, or `before:` or `after:` a boundary and its number."""

import os

from celery.worker.request import Request

from support.faults import die_at
from support.scripted import agent
from turnkeeper.store.turn import turns
from turnkeeper_workers.engine.turn import Turn
from turnkeeper_workers.steps.bridge import Bridge
from turnkeeper_workers.worker.broker import CeleryBroker

__all__ = ["agent"]

BOUNDARIES = {
    "claim": (turns, "claim"),
    "save": (Bridge, "save"),
    "commit": (Turn, "commit"),
    "acknowledge": (Request, "acknowledge"),
}

if os.environ["FAULT"] == "twice":
    publish = CeleryBroker.publish
    CeleryBroker.publish = lambda broker, tickets: publish(broker, tickets * 2)
else:
    when, boundary, number = os.environ["FAULT"].split(":")
    die_at(when, int(number), *BOUNDARIES[boundary])
