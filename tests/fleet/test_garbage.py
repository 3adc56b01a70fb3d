"""A worker's tuning of the collector."""

import collections
import gc
import weakref

import pytest

from turnkeeper_workers.worker import lifecycle

IN_FLIGHT = 20


class Turn:
    def __init__(self):
        self.parts = [[self] for _ in range(500)]


@pytest.fixture
def tuned():
    thresholds, imported = gc.get_threshold(), [[] for _ in range(400_000)]
    lifecycle._collect_garbage_less_often()
    yield imported
    gc.unfreeze()
    gc.set_threshold(*thresholds)


def test_turns_that_were_in_flight_during_a_collection_do_not_pile_up(tuned):
    in_flight, in_memory = collections.deque(maxlen=IN_FLIGHT), weakref.WeakSet()
    for _ in range(4000):
        in_flight.append(Turn())
        in_memory.add(in_flight[-1])

    gc.collect(1)

    assert len(in_memory) <= 4 * IN_FLIGHT
