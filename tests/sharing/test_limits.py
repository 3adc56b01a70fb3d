"""Limits, cooldowns, priorities and fair turns."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from pydantic_ai import Agent

from support.scripted import agent, call, model, script
from support.stepping import in_background, make_due
from support.waiting import until
from turnkeeper import InvalidInput, times
from turnkeeper.starts import new_id
from turnkeeper.store.db.tables import runs
from turnkeeper_workers import AgentConfig

OTHER = Agent("test", name="other")


def order(probe):
    return [note["label"] for note in probe.notes("request")]


@pytest.mark.parametrize(
    "subject",
    [
        "agent:scripted",
        "tenant:acme",
        "tenant:*",
        "model:function:scripted",
        "provider:function",
        "group:own",
        "group:asked",
    ],
)
def test_a_concurrency_limit_holds_across_dispatchers_and_spares_the_rest(client, make_stepper, subject):
    steppers = [make_stepper(AgentConfig(agent, groups=["own"]), OTHER) for _ in range(2)]
    client.set_limit(subject, concurrency=2)
    for stepper in steppers:
        stepper.dispatcher.scan_once()
    limited = [client.start("scripted", script([call("a")]), tenant="acme", groups=["asked"]) for _ in range(5)]
    client.start("other", "Hi")
    for stepper in steppers:
        stepper.dispatcher.dispatch_once()

    assert sorted(ticket.name for stepper in steppers for ticket in stepper.tickets) == [
        "other",
        "scripted",
        "scripted",
    ]
    assert f"under these limits: {subject} (concurrency 2)" in limited[-1].refresh().reason
    while steppers[0].step():
        assert sum(ticket.name == "scripted" for ticket in steppers[0].tickets) <= 2
    assert {run.result(0) for run in limited} == {"done"}


def test_a_new_limit_stops_a_run_that_is_already_going(client, stepper, probe):
    run = client.start("scripted", script([call("a")], [call("b")], [call("c")]))
    stepper.step()
    client.set_limit("agent:scripted", concurrency=0)
    stepper.run()
    assert (run.refresh().status, probe.starts) == ("queued", {"a": 1})

    client.set_limit("agent:scripted")
    stepper.run()

    assert (run.result(0), client.limits()) == ("done", [])


def test_a_rate_spaces_turns_and_each_tenant_has_its_own(client, stepper, probe):
    client.set_limit("tenant:*", rate="1/h")
    client.set_limit("tenant:fast", rate="10/s")
    for tenant in ("a", "b", "fast"):
        client.start("scripted", script(*[[call("x")]] * 4, name=f"{tenant}:"), tenant=tenant)
    started = datetime.now(UTC)

    until(lambda: stepper.run() or "fast:5" in probe.requests)

    assert sorted(label for label in probe.requests if "fast" not in label) == ["a:1", "b:1"]
    assert datetime.now(UTC) - started >= timedelta(seconds=0.35)


def test_running_hours(client, stepper):
    def hours(start, end):
        now = datetime.now(times.zone("Asia/Tokyo"))
        return f"{now + timedelta(hours=start):%H:%M}-{now + timedelta(hours=end):%H:%M} Asia/Tokyo"

    client.set_limit("agent:scripted", hours=hours(1, -1))
    run = client.start("scripted", script())
    assert stepper.step() is None

    client.set_limit("agent:scripted", hours=hours(-1, 1))
    stepper.run()
    assert run.result(0) == "done"


def test_a_429_cools_the_provider_down_for_every_run(client, make_stepper):
    stepper = make_stepper(agent, OTHER)
    throttled = client.start("scripted", script([model(status=429, headers={"retry-after": "300"})]))
    stepper.run()
    same, other = client.start("scripted", script(name="same")), client.start("other", "Hi")
    stepper.run()

    assert (same.refresh().status, other.refresh().status) == ("queued", "completed")
    assert "account:function:" in same.reason and "(cooldown_until" in same.reason
    make_due(stepper)
    stepper.run()
    assert throttled.result(0) == same.result(0) == "done"


def test_higher_priorities_go_first(client, stepper, probe):
    for number, priority in enumerate([0, -5, 0, 10, 0, 0, 10, 5]):
        client.start("scripted", script(name=f"{priority}/{number}:"), priority=priority)
    stepper.run()

    assert [int(label.split("/")[0]) for label in order(probe)] == [10, 10, 5, 0, 0, 0, 0, -5]


def test_behind_ten_thousand_runs_every_turn_of_another_tenant_is_among_the_next_few(client, stepper, probe):
    first = client.start("scripted", script([model(gate="never")], name="big"), tenant="big", priority=100)
    with stepper.database.transaction() as connection:
        row = connection.execute(sa.select(runs).where(runs.c.id == first.id)).mappings().one()
        connection.execute(sa.insert(runs), [{**row, "id": new_id()} for _ in range(10_000)])
    stepper.dispatch()
    small = client.start("scripted", script([call("a")], [call("b")], name="small"), tenant="small")

    passed_over = 0
    while not small.refresh().status.ended:
        stepper.dispatch()
        if (ticket := stepper.tickets.popleft()).run_id == small.id:
            stepper.engine.take_turn(ticket)
        else:
            passed_over += len(client.cancel(ticket.run_id))

    assert small.turns == 3 and passed_over <= 3 * 4


def test_a_limit_counts_a_running_turn(client, stepper, probe):
    client.set_limit("agent:scripted", concurrency=1)
    for name in "ab":
        client.start("scripted", script([model(gate="go")], name=name))
    with in_background(stepper.step):
        until(lambda: probe.requests)
        stepper.dispatch()
        assert not stepper.tickets
        probe.open("go")


@pytest.mark.parametrize(
    ("subject", "rule", "message"),
    [
        ("auditor", {"concurrency": 1}, "agent:NAME"),
        ("agent:a", {"concurrency": -1}, "at least 0"),
        ("agent:a", {"rate": "fast"}, "100/m"),
        ("agent:a", {"hours": "9-17"}, "22:00-06:00"),
        ("agent:a", {"hours": "09:00-17:00 Mars/Olympus"}, "not a time zone"),
    ],
)
def test_a_bad_limit_says_how_to_write_it(client, subject, rule, message):
    with pytest.raises(InvalidInput, match=message):
        client.set_limit(subject, **rule)


@pytest.mark.parametrize("before", [None, 5])
@pytest.mark.parametrize("subject", ["agent:scripted", "tenant:*"])
def test_a_limit_of_0_stops_the_turns_that_are_already_published(client, stepper, probe, before, subject):
    client.set_limit(subject, concurrency=before)
    runs = [client.start("scripted", script(), tenant="acme") for _ in range(3)]
    stepper.dispatch()
    assert len(stepper.tickets) == 3

    client.set_limit(subject, concurrency=0)
    stepper.run()
    assert probe.requests == {}

    client.set_limit(subject)
    stepper.run()
    assert [run.refresh().status for run in runs] == ["completed"] * 3


@pytest.mark.parametrize(
    ("hours", "when", "start"),
    [
        ("09:00-17:00", "2026-06-01T10:00Z", "2026-06-01T10:00Z"),
        ("09:00-17:00", "2026-06-01T17:00Z", "2026-06-02T09:00Z"),
        ("22:00-06:00 Europe/Berlin", "2026-06-01T12:00Z", "2026-06-01T20:00Z"),
        ("02:10-02:20 Europe/Berlin", "2026-10-25T00:30Z", "2026-10-25T01:10Z"),
    ],
)
def test_when_running_hours_next_start(hours, when, start):
    assert times.Hours.parse(hours).next_from(datetime.fromisoformat(when)) == datetime.fromisoformat(start)
