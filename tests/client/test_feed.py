"""A client's followers share their reads."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from support.waiting import until
from turnkeeper import AsyncClient, RunNotFound, waiting
from turnkeeper.errors import UnreadableValue
from turnkeeper.store.db import tables
from turnkeeper.store.db.vault import BIG
from turnkeeper.store.run import events
from turnkeeper.store.run.transitions import locked


class Reads:
    """How many followers each statement has served. The shared ones wait until the test has made its changes."""

    def __init__(self, monkeypatch):
        self.own, self.shared, self.go = 0, [], threading.Event()
        tails, counting = events.tails, threading.Lock()

        def counted(connection, vault, wanted):
            found = tails(connection, vault, wanted)
            with counting:
                if threading.current_thread().name == "turnkeeper-feed":
                    self.shared.append(len(wanted))
                else:
                    self.own += 1
            return found

        monkeypatch.setattr(events, "tails", counted)
        monkeypatch.setattr(waiting, "LOOK_AGAIN_SECONDS", 3600)
        self._monkeypatch = monkeypatch

    @contextmanager
    def held(self, client, followers):
        feed, read, begun = client._feed, client._feed._read, []

        def when_let_go(requests):
            begun.extend(requests)
            assert self.go.wait(60)
            read(requests)

        self._monkeypatch.setattr(feed, "_read", when_let_go)
        try:
            yield
            until(lambda: len(begun) + len(feed._due) == followers, "each follower to be due")
        finally:
            self.go.set()
            client.cancel_all(name="agent")  # Or a failure would leave the followers waiting.


@pytest.fixture
def reads(monkeypatch):
    return Reads(monkeypatch)


def test_followers_of_both_clients_get_their_own_events_from_shared_statements(settings, client, reads):
    runs, awaited = [client.start("agent", "Go", stream=True) for _ in range(6)], AsyncClient(settings)
    shared = awaited._sync

    async def follow(run):
        return [event async for event in awaited.events(run.id, follow=True)]

    async def follow_all():
        return await asyncio.gather(*map(follow, runs))

    with shared, ThreadPoolExecutor(4) as pool, reads.held(shared, followers=9):
        on_a_loop = pool.submit(asyncio.run, follow_all())
        in_threads = [pool.submit(list, shared.events(run.id, after=1, follow=True)) for run in runs[:3]]
        until(lambda: reads.own == 9, "the first looks")
        for run in runs:
            run.cancel(by=run.id)

    assert (reads.own, sum(reads.shared), len(reads.shared) <= 2) == (9, 9, True)
    assert on_a_loop.result() == [list(run.events()) for run in runs]
    assert [each.result() for each in in_threads] == [list(run.events(after=1)) for run in runs[:3]]


@contextmanager
def beside_a_plain_run(client, reads):
    """Gives a run and its follower's future. Both runs are cancelled before the block, and read after it."""
    runs = [client.start("agent", "Go", stream=True) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool, reads.held(client, followers=2):
        following = [pool.submit(list, run.events(follow=True)) for run in runs]
        until(lambda: reads.own == 2, "the first looks")
        for run in runs:
            run.cancel()
        yield runs[0], following[0]
    assert following[1].result() == list(runs[1].events())


def test_only_its_own_follower_hears_that_a_run_is_damaged(client, reads):
    with beside_a_plain_run(client, reads) as (run, following), client._database.transaction() as connection:
        nonsense = sa.update(tables.events).values(data=sa.literal_column("'!nonsense'"))
        connection.execute(nonsense.where(tables.events.c.run_id == run.id))

    assert isinstance(following.exception(), UnreadableValue)


def test_only_its_own_follower_hears_that_a_run_is_erased(client, reads):
    with beside_a_plain_run(client, reads) as (run, following):
        client.erase(run.id)

    assert isinstance(following.exception(), RunNotFound)


def test_a_big_event_is_fetched_by_its_own_follower(client, reads, monkeypatch):
    blobs, fetchers, get = client._database.vault.blobs, [], client._database.vault.blobs.get
    monkeypatch.setattr(blobs, "get", lambda *given: fetchers.append(threading.current_thread().name) or get(*given))
    with (
        beside_a_plain_run(client, reads) as (run, following),
        client._database.transaction() as connection,
        locked(connection, run.id) as row,
    ):
        row.emit("noted", text="x" * BIG)

    assert following.result()[-1].data == {"text": "x" * BIG}
    assert len(fetchers) == 1 and "turnkeeper-feed" not in fetchers


def test_a_follower_that_is_pages_behind_gets_each_event_once(client, reads):
    run = client.start("agent", "Go")
    following = run.events(follow=True)
    first = next(following)
    with client._database.transaction() as connection, locked(connection, run.id) as row:
        for number in range(2 * events.PAGE + 1):
            row.emit("noted", number=number)
    run.cancel()

    assert [event.seq for event in (first, *following)] == list(range(1, 2 * events.PAGE + 4))


def test_an_after_beyond_either_end_gives_all_or_nothing(client):
    run = client.start("agent", "Go")

    assert [len(list(run.events(after=after))) for after in (-1000, 10**30)] == [1, 0]
