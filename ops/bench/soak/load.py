"""Keeps work in flight until the turns and the faults are done, and then lets it drain."""

import contextlib
import sys
import time
from typing import NamedTuple

import psutil
import psycopg

from turnkeeper import StoreUnavailable

from .attendant import Attendant
from .census import Census
from .messenger import Messenger
from .orders import Orders
from .rig import STEADY

STUCK_SECONDS = 120
"""How long nothing at all may be stored before the runs that are left count as stuck."""
AT_ONCE, _AT_LEAST = 24, 4
_PROGRESS = """
SELECT coalesce(sum(turns) FILTER (WHERE kind IN ('agent', 'workflow')), 0), coalesce(sum(seq), 0),
    count(*) FILTER (WHERE ended_at IS NULL AND parent_id IS NULL)
FROM turnkeeper_runs
"""


class Progress(NamedTuple):
    turns: int
    events: int
    live: int


def progress(rig):
    return Progress(*rig.query(_PROGRESS)[0])


def keep_going(rig, options, storm, readers, enough):
    """Once the event `enough` is set, no more work or faults are dealt."""
    orders = Orders(rig, options.seed, options.agents, on_stream=readers.follow)
    attendant, messenger, census, steady = Attendant(rig), Messenger(rig), Census(rig), psutil.Process(rig.pid(STEADY))
    turns, faults, first = options.turns, options.faults, progress(rig).turns
    done, events, moved_at, told = 0, 0, time.monotonic(), 0
    while time.monotonic() - moved_at < STUCK_SECONDS and rig.workers[STEADY].status == "running":
        if enough.is_set():
            storm.call_off()
        storm.advance(due=done * faults // turns + 1)
        with contextlib.suppress(psycopg.OperationalError, StoreUnavailable):
            orders.interrupt()
            now = progress(rig)
            if now.events != events:
                moved_at = time.monotonic()
            done, events = now.turns - first, now.events
            if (done < turns and not enough.is_set()) or not storm.over or orders.pending:
                rig.log.note("memory", STEADY, turns=done, bytes=steady.memory_info().rss)
                # Repairs take their time. The work slows for them, so that the faults spread over all of it.
                is_ahead = done >= turns or done * faults > (storm.delivered + 10) * turns
                for _ in range(min(_AT_LEAST if is_ahead else AT_ONCE, turns // 25 + 1) - now.live):
                    orders.place()
            elif not (now.live or messenger.unsent) and readers.are_done:
                return
            census.take()
            messenger.write(requests := rig.open_requests())
            attendant.answer(requests)
        if done // 1000 > told:
            told = done // 1000
            print(f"{done} turns, {storm.delivered} faults", file=sys.stderr)
        time.sleep(0.15)  # The pace of the faults, and of this loop's load on the database.
