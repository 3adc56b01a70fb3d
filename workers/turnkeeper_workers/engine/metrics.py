"""Counts in memory, so that a turn pays no statement for the metrics, and adds to the fleet's totals now and then."""

from __future__ import annotations

import logging
import threading
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping

from turnkeeper import queues
from turnkeeper.errors import TurnkeeperError
from turnkeeper.log import warn
from turnkeeper.store.db.database import Database
from turnkeeper.store.fleet import counters, usage
from turnkeeper.store.turn.claims import Claim

_FLUSH_SECONDS, _TALLY_SECONDS = 5.0, 60.0
_USAGE = {
    "input_tokens": (counters.TOKENS, "input"),
    "output_tokens": (counters.TOKENS, "output"),
    "usd": (counters.USD,),
}
_BUCKETS = [str(bound) for bound in counters.BOUNDS]

log = logging.getLogger("turnkeeper")


class TurnMetrics:
    def __init__(self) -> None:
        self._amounts: defaultdict[counters.Series, float] = defaultdict(float)
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def count_turn(self, run: Claim, ending: str, seconds: float, used: Mapping[str, float]) -> None:
        """`used` is the run's own usage so far."""
        queue = queues.anywhere(run.queue)
        with self._lock:
            amounts = self._amounts
            amounts[counters.TURNS, queue, ending] += 1
            amounts[counters.TURNS_WITHIN, queue, _BUCKETS[bisect_left(counters.BOUNDS, seconds)]] += 1
            amounts[counters.TURN_SECONDS, queue] += seconds
            for measure, (name, *labels) in _USAGE.items():
                if (more := used.get(measure, 0) - run.usage.get(measure, 0)) > 0:
                    amounts[name, queue, *labels] += more

    def count_takeover(self) -> None:
        self._keep({(counters.TAKEOVERS,): 1})

    def flush_once(self, database: Database) -> None:
        with self._lock:
            amounts, self._amounts = self._amounts, defaultdict(float)
        try:
            if amounts:
                with database.one_write() as connection:
                    counters.add(connection, amounts)
        except TurnkeeperError as error:
            self._keep(amounts)
            warn("Metrics are delayed", error)

    def start(self, database: Database) -> None:
        self._thread = threading.Thread(target=self._serve, args=[database], name="turnkeeper-metrics", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """The thread makes the last flush, so that a database that hangs cannot hold up the exit."""
        self._closed.set()
        if self._thread:
            self._thread.join(3)

    def _keep(self, amounts: Mapping[counters.Series, float]) -> None:
        with self._lock:
            for series, amount in amounts.items():
                self._amounts[series] += amount

    def _serve(self, database: Database) -> None:
        is_last, tally_at = False, time.monotonic() + _TALLY_SECONDS
        while not is_last:
            is_last = self._closed.wait(_FLUSH_SECONDS)
            try:
                self.flush_once(database)
                if not is_last and time.monotonic() > tally_at:
                    tally_at = time.monotonic() + _TALLY_SECONDS
                    usage.tally(database)
            except TurnkeeperError as error:
                warn("Usage is delayed", error)
            except Exception:
                log.exception("Storing metrics failed")
