"""When a turn takes its lock in Redis."""

from contextlib import closing

import pytest

from turnkeeper.store.db.database import Database
from turnkeeper_workers.engine import lease as lease_module
from turnkeeper_workers.engine.lease import Leases
from turnkeeper_workers.engine.locks import LocksUnavailable, open_locks
from turnkeeper_workers.engine.shared_flags import SharedFlags

TURN = ("run", 1)


@pytest.fixture
def make_leases(fleet_settings):
    settings = fleet_settings.model_copy(update={"lease_seconds": 100})
    with closing(Database(settings)) as database:
        yield lambda **options: Leases(database, open_locks(settings), SharedFlags(), **options)


def test_a_short_turn_takes_no_lock_and_longer_ones_take_theirs_in_one_round_trip(make_leases, redis, monkeypatch):
    leases = make_leases()
    with leases.hold(TURN) as one, leases.hold(("other", 1)) as two:
        monkeypatch.setattr(lease_module, "_FIRST_LOCK_SECONDS", 20)
        leases.renew_once()
        assert redis.client.keys() == []

        one.renewed_at = two.renewed_at = before = one.renewed_at - 30
        leases.renew_once()

        assert (len(redis.client.keys()), redis.client.info("commandstats")["cmdstat_eval"]["calls"]) == (2, 1)
        assert one.renewed_at > before + 29


@pytest.mark.parametrize("how", ["late", "vanished"])
def test_a_lock_that_a_take_over_may_have_missed_counts_only_from_its_renewal(make_leases, redis, how):
    leases = make_leases(lock_first=how == "vanished")
    with leases.hold(TURN) as lease:
        redis.client.flushall()
        lease.renewed_at = before = lease.renewed_at - (30 if how == "vanished" else 90)

        leases.renew_once()
        assert (len(redis.client.keys()), lease.renewed_at) == (1, before)
        leases.renew_once()
        assert lease.renewed_at > before


def test_processes_that_share_a_workers_id_exclude_each_other_before_the_claim(make_leases, redis):
    with make_leases(lock_first=True).hold(TURN) as first, make_leases(lock_first=True).hold(TURN) as second:
        assert (bool(first), second) == (True, None)

    assert redis.client.keys() == [], "a lock whose claim was not made is released at once"


def test_a_worker_that_cannot_keep_its_locks_starts_no_turn_until_it_can(make_leases, redis):
    leases = make_leases()
    with leases.hold(TURN) as lease:
        lease.renewed_at -= 30
        redis.stop("SIGKILL")
        with pytest.raises(LocksUnavailable):
            leases.renew_once()

    with leases.hold(("run", 2)) as lease:
        assert lease is None
    redis.start()
    with leases.hold(("run", 2)) as lease:
        assert lease


def test_a_long_lease_has_its_lock_before_a_dispatcher_with_the_shortest_would_look(make_leases, redis):
    leases = make_leases()
    with leases.hold(TURN) as lease:
        lease.renewed_at -= 0.5
        leases.renew_once()

        assert len(redis.client.keys()) == 1
