"""Begins a soak on a release, and upgrades it in mid-work as docs/operations.md and docs/encryption.md say."""

import contextlib
import time
from collections import Counter

from support.waiting import until

from . import release
from .attendant import Attendant
from .load import AT_ONCE, STUCK_SECONDS, progress
from .orders import Orders
from .rig import POLLING, POOLED

_LIVE = "SELECT kind || ' ' || status FROM turnkeeper_runs WHERE ended_at IS NULL"


def upgrade(rig, options, readers):
    """The release takes a fifth as many turns as the soak, with no fault until half of its workers are killed."""
    old, streams = release.Release(rig, options.upgrade_from), []
    orders = Orders(rig, options.seed, release.AGENTS, on_stream=lambda *run: streams.append(run), for_a_release=True)
    with contextlib.ExitStack() as stack:
        rig.client = old.client(stack)
        rig.start_workers(spawn=old.spawn_worker)
        _work(rig, orders, options.turns // 5)
        rig.stop_workers(killing=(POOLED, POLLING))
    rig.client, live = rig.fleet.client, Counter(each for (each,) in rig.query(_LIVE))
    rig.log.note("upgrade", options.upgrade_from, turns=progress(rig).turns, live=live)
    _run(rig, "migrate")
    rig.start_workers()
    for label, run_id in streams:
        readers.follow(label, run_id)
    # It refuses to begin while a worker that lacks the key may be alive.
    until(lambda: len(rig.query("SELECT 1 FROM turnkeeper_workers WHERE expires_at > now()")) == len(rig.workers))
    _run(rig, "encrypt")


def _work(rig, orders, turns):
    attendant, deadline = Attendant(rig), time.monotonic() + STUCK_SECONDS + turns
    while (now := progress(rig)).turns < turns:
        assert time.monotonic() < deadline, "The release's workers have stalled."
        attendant.answer(rig.open_requests())
        for _ in range(AT_ONCE - now.live):
            orders.place()
        time.sleep(0.15)


def _run(rig, command):
    done = rig.fleet.command(command)
    assert done.returncode == 0, done.stderr
