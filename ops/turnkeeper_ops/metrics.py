"""The whole fleet's metrics, read from the database, in Prometheus's text format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from turnkeeper import queues
from turnkeeper.model import Status
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet import counters, workers

_UNSERVED_BY_NAME = 50
_OTHERS = "others"


def render(database: Database) -> tuple[bytes, str]:
    """The text, and its content type."""
    with database.connect() as connection:
        snapshot = Snapshot(counters.census(connection), workers.alive(connection), counters.read(connection))
    return generate_latest(snapshot), CONTENT_TYPE_LATEST


@dataclass
class Snapshot(Collector):
    """A host's own queue counts as the shared one of the same name, so that no label stands for a worker."""

    live: list[counters.Group]
    fleet: list[workers.Worker]
    totals: dict[counters.Series, float]

    def collect(self) -> Iterator[Metric]:
        yield from self._runs()
        yield from self._workers()
        yield from self._counters()
        yield self._turn_times()

    def _runs(self) -> Iterator[Metric]:
        statuses = {status.value: 0 for status in Status if not status.ended}
        ready, oldest = dict.fromkeys(self._queues(), 0), dict.fromkeys(self._queues(), 0.0)
        for group in self.live:
            statuses[group.status] += group.runs
            if group.status == Status.QUEUED:
                queue = queues.anywhere(group.queue) if queues.anywhere(group.queue) in ready else _OTHERS
                ready[queue] += group.runs
                oldest[queue] = max(oldest[queue], group.overdue)
        yield _gauge("runs", "Runs that have not ended.", "status", statuses)
        yield _gauge("ready_turns", "Turns that are due and have not started.", "queue", ready)
        yield _gauge("oldest_ready_turn_age_seconds", "How long the oldest ready turn has been due.", "queue", oldest)

    def _workers(self) -> Iterator[Metric]:
        working = [worker for worker in self.fleet if not worker.draining]
        slots = Counter(dict.fromkeys(self._queues(), 0))
        for worker in working:
            slots.update(dict.fromkeys(map(queues.anywhere, worker.queues), worker.slots))
        yield GaugeMetricFamily("turnkeeper_workers", "Workers that are alive and not draining.", len(working))
        yield _gauge("slots", "Turns that those workers can take at once.", "queue", slots)

    def _counters(self) -> Iterator[Metric]:
        # Prometheus sees no increase in a series that is born above zero.
        totals: dict[counters.Series, float] = {(counters.TAKEOVERS,): 0}
        for queue in self._queues():
            totals |= {(counters.TURNS, queue, outcome): 0 for outcome in ("complete", "fail", "retry")}
            totals |= {(counters.TOKENS, queue, direction): 0 for direction in ("input", "output")}
            totals[counters.USD, queue] = 0
        totals |= self.totals
        for counter, name, text, labels in (
            (counters.TURNS, "turns", "Turns that have ended.", ["queue", "outcome"]),
            (counters.TAKEOVERS, "takeovers", "Turns that were taken over from a lost worker.", []),
            (counters.TOKENS, "tokens", "Tokens used. Input includes cached tokens.", ["queue", "direction"]),
            (counters.USD, "cost_usd", "The cost of the requests that have a known price.", ["queue"]),
        ):
            family = CounterMetricFamily(f"turnkeeper_{name}", text, labels=labels)
            for series in sorted(series for series in totals if series[0] == counter):
                family.add_metric(series[1:], totals[series])
            yield family

    def _turn_times(self) -> Metric:
        text = "The time from a turn's claim to its commit."
        family = HistogramMetricFamily("turnkeeper_turn_duration_seconds", text, labels=["queue"])
        for queue in sorted(self._queues() | {each[1] for each in self.totals if each[0] == counters.TURN_SECONDS}):
            counts = (self.totals.get((counters.TURNS_WITHIN, queue, str(bound)), 0) for bound in counters.BOUNDS)
            buckets = list(zip(map(floatToGoString, counters.BOUNDS), accumulate(counts), strict=True))
            family.add_metric([queue], buckets, self.totals.get((counters.TURN_SECONDS, queue), 0))
        return family

    def _queues(self) -> set[str]:
        """Those that have a worker or a live run. A start can name anything, so of those with no worker, only a few."""
        served = {queues.anywhere(queue) for each in self.fleet for queue in each.queues}
        unserved = sorted({queues.anywhere(group.queue) for group in self.live} - served)
        return {*served, *unserved[:_UNSERVED_BY_NAME], *[_OTHERS] * (len(unserved) > _UNSERVED_BY_NAME)}


def _gauge(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"turnkeeper_{name}", text, labels=[label])
    for key in sorted(values):
        family.add_metric([key], values[key])
    return family
