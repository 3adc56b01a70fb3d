"""When a timetable ticks."""

from datetime import datetime

import pytest
from celery import Celery

from turnkeeper import InvalidInput
from turnkeeper.starts import agent_run
from turnkeeper.store.fleet import schedules
from turnkeeper_workers import schedule
from turnkeeper_workers.worker.schedules import Timetable


@pytest.mark.parametrize(
    ("cron", "now", "tick"),
    [
        ("0 3 * * *", "2026-01-10T02:00Z", "2026-01-10T02:00Z"),
        ("0 3 * * *", "2026-07-10T00:59Z", "2026-07-09T01:00Z"),
        ("*/15 9-17 * * mon-fri", "2026-07-12T12:00Z", "2026-07-10T15:45Z"),
        ("30 2 * * *", "2026-03-29T12:00Z", "2026-03-29T01:30Z"),  # The clocks skip 02:30.
        ("30 2 * * *", "2026-10-25T12:00Z", "2026-10-25T00:30Z"),  # They show it twice, and it ticks once.
        ("0 0 13 * fri", "2026-07-14T12:00Z", "2026-07-12T22:00Z"),
        ("0 0 29 2 *", "2027-06-01T00:00Z", "2024-02-28T23:00Z"),
        ("30 2 * * *", "2026-03-29T01:15Z", "2026-03-28T01:30Z"),  # It is 03:15, and 02:30 ticks at 03:30.
        ("*/15 * * * *", "2026-10-25T01:20Z", "2026-10-25T00:45Z"),  # It is 02:20 for the second time.
        ("0 0 * * monday", "2026-07-16T12:00Z", "2026-07-12T22:00Z"),
        ("0 22-2 * * fri-mon", "2026-07-13T12:00Z", "2026-07-13T00:00Z"),
        ("0 22-2/3 * july *", "2026-07-13T12:00Z", "2026-07-12T23:00Z"),
        ("5-50/15 */7 * * *", "2026-07-13T11:00Z", "2026-07-13T05:50Z"),
        ("0 0 */2 * mon", "2026-07-24T12:00Z", "2026-07-12T22:00Z"),  # After a star, both days must match.
        ("0 0 1-31 * mon", "2026-07-24T12:00Z", "2026-07-23T22:00Z"),
        ("0 0 29 2 */7", "2026-07-24T12:00Z", "2004-02-28T23:00Z"),  # A Sunday, once in 28 years.
    ],
)
def test_the_last_tick_in_berlin(cron, now, tick):
    timetable = Timetable(cron, None, "Europe/Berlin")

    assert timetable.last_tick(datetime.fromisoformat(now)) == datetime.fromisoformat(tick).timestamp()


@pytest.mark.parametrize(
    ("zone", "cron", "now", "tick"),
    [
        ("Australia/Lord_Howe", "20,40 2 * * *", "2026-10-03T16:00Z", "2026-10-03T15:50Z"),  # 02:20 follows 02:40.
        ("Antarctica/Troll", "59 2 * * *", "2026-10-25T01:00Z", "2026-10-25T00:59Z"),  # Two hours are repeated.
        ("America/Santiago", "0 0 * * *", "2026-09-06T12:00Z", "2026-09-06T04:00Z"),  # The day has no midnight.
    ],
)
def test_the_last_tick_where_the_clocks_change_in_other_ways(zone, cron, now, tick):
    timetable = Timetable(cron, None, zone)

    assert timetable.last_tick(datetime.fromisoformat(now)) == datetime.fromisoformat(tick).timestamp()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either cron"),
        ({"cron": "daily"}, "five fields"),
        ({"cron": "61 * * * *"}, "five fields"),
        ({"cron": "0 0 31 2 *"}, "never occurs"),
        ({"every": 0.1}, "at least 1 second"),
        ({"every": 60, "timezone": "Berlin"}, "not a time zone"),
        ({"every": 60, "priority": "high"}, "priority must be"),
    ],
)
def test_a_bad_schedule_is_refused_when_it_is_declared(options, message):
    with pytest.raises(InvalidInput, match=message):
        schedule(Celery(set_as_current=False), "nightly", "auditor", "Go", **options)


def test_a_tick_starts_one_run_and_one_that_was_skipped_stays_skipped(client):
    def tick(minute, overlap=False):
        with client._database.transaction() as connection:
            at = datetime.fromisoformat(f"2030-01-01T00:0{minute}Z")
            schedules.tick(connection, "nightly", at, agent_run("auditor", "Go"), overlap)
        return len(client.list())

    assert [tick(1), tick(1, overlap=True), tick(2)] == [1, 1, 1]
    client.cancel_all()
    assert [tick(2), tick(3), tick(4, overlap=True)] == [1, 2, 3]
