"""One soak: keep work in flight until the turns and the faults are done, let it drain, and gather the evidence."""

import contextlib
import sys
import time

import psutil
import psycopg

from turnkeeper import StoreUnavailable

from .attendant import Attendant
from .gathering import gather
from .orders import Orders
from .rig import STEADY, Rig
from .storm import Storm

STUCK_SECONDS = 60
"""How long nothing at all may be stored before the runs that are left count as stuck."""
_AT_ONCE, _AT_LEAST = 24, 4
_PROGRESS = """
SELECT coalesce(sum(turns) FILTER (WHERE kind = 'agent'), 0), coalesce(sum(seq), 0),
    count(*) FILTER (WHERE ended_at IS NULL AND parent_id IS NULL)
FROM turnkeeper_runs
"""


def soak(folder, seed, turns, faults, mutant, enough):
    """Once the event `enough` is set, no more work or faults are dealt."""
    with contextlib.ExitStack() as stack:
        rig = Rig(folder, mutant, stack)
        [(fsync,)] = rig.query("SHOW fsync")
        rig.log.note("began", "", seed=seed, turns=turns, faults=faults, without=mutant, fsync=fsync)
        with contextlib.ExitStack() as repairs:
            _keep_going(rig, Orders(rig, seed), Storm(rig, seed, faults, repairs), turns, faults, enough)
        rig.log.note("ended", "")
        return gather(rig)


def _keep_going(rig, orders, storm, turns, faults, enough):
    attendant, steady = Attendant(rig), psutil.Process(rig.pid(STEADY))
    done, events, moved_at, told = 0, 0, time.monotonic(), 0
    while time.monotonic() - moved_at < STUCK_SECONDS and rig.workers[STEADY].status == "running":
        if enough.is_set():
            storm.call_off()
        storm.advance(due=done * faults // turns + 1)
        with contextlib.suppress(psycopg.OperationalError, StoreUnavailable):
            before, [(done, events, live)] = events, rig.query(_PROGRESS)
            if events != before:
                moved_at = time.monotonic()
            if (done < turns and not enough.is_set()) or not storm.over or orders.pending:
                rig.log.note("memory", STEADY, turns=done, bytes=steady.memory_info().rss)
                # Repairs take their time. The work slows for them, so that the faults spread over all of it.
                is_ahead = done >= turns or done * faults > (storm.delivered + 10) * turns
                for _ in range(min(_AT_LEAST if is_ahead else _AT_ONCE, turns // 25 + 1) - live):
                    orders.place()
            elif not live:
                return
            attendant.answer_all()
        if done // 1000 > told:
            told = done // 1000
            print(f"{done} turns, {storm.delivered} faults", file=sys.stderr)
        time.sleep(0.15)  # The pace of the faults, and of this loop's load on the database.
