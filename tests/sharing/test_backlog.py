"""Many tenants whose runs wait: they hold up no other run, and none of them is forgotten."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from pydantic_ai import Agent

from support.scripted import agent, call, script
from support.stepping import make_due
from turnkeeper.starts import new_id
from turnkeeper.store.db import tables
from turnkeeper.store.fleet import limits
from turnkeeper.store.run.runs import lane
from turnkeeper_workers import AgentConfig

OTHER = Agent("test", name="other")
TENANTS = 210


def crowd(client, name="scripted", each=1, step=0, **options):
    """Runs for many tenants, as copies of one."""
    first = client.start(name, script(), tenant="t0", **options)
    with client._database.transaction() as connection:
        connection.execute(sa.update(tables.runs).filter_by(id=first.id).values(step=step))
        row = connection.execute(sa.select(tables.runs).filter_by(id=first.id)).mappings().one()
        copies = [
            {
                **row,
                "id": new_id(),
                "tenant": f"t{n}",
                "lane": lane(row.queue, f"t{n}", row.priority, row.asked_subjects),
            }
            for n in [*range(TENANTS)] * each
        ]
        connection.execute(sa.insert(tables.runs), copies[1:])


def drain(client, stepper):
    """The tenants in the order of their tickets, whose runs end at once."""
    served = []
    while stepper.dispatch() or stepper.tickets:
        ids = [stepper.tickets.popleft().run_id for _ in range(len(stepper.tickets))]
        ended = {"status": "cancelled", "published_at": None, "ended_at": datetime.now(UTC)}
        with client._database.transaction() as connection:
            update = sa.update(tables.runs).where(tables.runs.c.id.in_(ids)).values(ended)
            served += connection.scalars(update.returning(tables.runs.c.tenant))
    return served


def next_run(client, stepper):
    """It ends at once, which makes room for another."""
    stepper.dispatch()
    (run := client.get(stepper.tickets.popleft().run_id)).cancel()
    return run


def left_over(client):
    with client._database.connect() as connection:
        names = ("turnkeeper_lanes", "turnkeeper_gates")
        return [row for name in names for row in connection.exec_driver_sql(f"SELECT * FROM {name}")]


def statements_of(stepper, action):
    made = []
    listener = (stepper.database.engine, "before_cursor_execute", lambda *call: made.append(call[2]))
    sa.event.listen(*listener)
    action()
    sa.event.remove(*listener)
    return made


def closed_hours():
    now = datetime.now(UTC)
    return f"{now + timedelta(hours=2):%H:%M}-{now + timedelta(hours=3):%H:%M}"


@pytest.mark.parametrize(
    ("subject", "rule"),
    [
        ("agent:scripted", {"concurrency": 0}),
        ("tenant:*", {"concurrency": 0}),
        ("group:asked", {"hours": closed_hours()}),
        ("model:function:scripted", {"concurrency": 0}),
    ],
)
def test_held_tenants_cost_another_run_nothing_and_go_on_when_the_limit_is_lifted(client, make_stepper, subject, rule):
    stepper = make_stepper(agent, OTHER, slots=400)
    client.set_limit(subject, **rule)
    crowd(client, groups=["asked"])
    stepper.dispatch()

    assert len(statements_of(stepper, stepper.dispatcher.dispatch_once)) == 1
    other = client.start("other", "Hi")
    stepper.dispatcher.dispatch_once()
    assert ([ticket.run_id for ticket in stepper.tickets], stepper.flags.no_backlog) == ([other.id], True)

    stepper.run()
    client.set_limit(subject)
    assert (len(set(drain(client, stepper))), left_over(client)) == (TENANTS, [])


def test_runs_that_no_worker_has_cost_another_run_nothing(client, make_stepper):
    stepper = make_stepper(OTHER)
    crowd(client)
    other = client.start("other", "Hi")
    stepper.dispatcher.dispatch_once()

    assert ([ticket.run_id for ticket in stepper.tickets], stepper.flags.no_backlog) == ([other.id], True)
    assert len(statements_of(stepper, stepper.dispatcher.dispatch_once)) == 1


@pytest.mark.parametrize("rule", [{"rate": "1/h"}, {"concurrency": 2}])
def test_a_busy_limit_on_many_tenants_holds_up_no_other_run_of_their_agent(client, stepper, rule):
    client.set_limit("group:asked", **rule)
    crowd(client, groups=["asked"])
    stepper.dispatch()
    sent = len(stepper.tickets)
    free = client.start("scripted", script(), tenant="t7")
    stepper.dispatcher.dispatch_once()

    assert (sent, stepper.tickets[-1].run_id, stepper.flags.no_backlog) == (rule.get("concurrency", 1), free.id, True)


def test_a_limit_that_comes_later_sets_a_backlog_aside_and_so_does_a_cooldown(client, make_stepper):
    stepper = make_stepper(slots=16)
    crowd(client, groups=["asked"])
    stepper.dispatch()
    with stepper.database.transaction() as connection:
        limits.cool_down(connection, "group:asked", datetime.now(UTC) + timedelta(minutes=5))
    stepper.dispatch()
    stepper.dispatch()
    assert (stepper.flags.no_backlog, stepper.run()) == (True, None)
    assert not client.list(status="completed")

    make_due(stepper)
    assert len(set(drain(client, make_stepper(slots=400)))) == TENANTS


def test_a_run_goes_on_when_its_agent_has_left_the_group_that_held_it(client, make_stepper):
    client.set_limit("group:old", concurrency=0)
    run = client.start("scripted", script())
    make_stepper(AgentConfig(agent, groups=["old"])).run()
    assert run.refresh().status == "queued"

    make_stepper().run()
    assert run.result(0) == "done"


@pytest.mark.parametrize("backlog", [{"each": 3}, {"step": 20}])
def test_behind_many_tenants_every_turn_of_a_newcomer_is_among_the_next_few(client, stepper, backlog):
    crowd(client, **backlog)
    stepper.dispatch()
    small = client.start("scripted", script(*[[call("a")]] * 3), tenant="small")

    passed_over = 0
    while not small.refresh().status.ended:
        stepper.dispatch()
        if (ticket := stepper.tickets.popleft()).run_id == small.id:
            stepper.engine.take_turn(ticket)
        else:
            passed_over += len(client.cancel(ticket.run_id))

    assert small.turns == 4 and passed_over <= 4 * 10


def test_a_tenant_that_has_just_been_served_does_not_pass_for_a_newcomer(client, stepper):
    crowd(client, each=2)
    for _ in range(3):
        stepper.dispatch()
    small = client.start("scripted", script(), tenant="small")
    stepper.dispatch()

    with client._database.connect() as connection:
        weights = dict(connection.execute(sa.select(tables.lanes.c.tenant, tables.lanes.c.weight)).all())
    assert stepper.tickets and weights.pop(small.tenant) < min(weights.values())


def test_newcomers_that_never_stop_coming_starve_no_backlog(client, stepper):
    crowd(client)
    for _ in range(20):
        client.start("scripted", script(), tenant="big")
    with stepper.database.transaction() as connection:
        connection.execute(
            sa.update(tables.runs).filter_by(tenant="big").values(due_at=datetime(2020, 1, 1, tzinfo=UTC))
        )

    assert "big" in (next_run(client, stepper).tenant for _ in range(20))


def test_a_tenants_higher_priority_goes_first_among_many_tenants(client, stepper):
    for groups in ([], ["other"]):
        crowd(client, each=2, step=5, priority=5, groups=groups)
    client.start("scripted", script(), tenant="small")  # Lighter than the crowd, in whichever order lanes are weighed.
    for _ in range(10):
        client.start("scripted", script(), tenant="small", priority=1)

    assert next(run for _ in range(20) if (run := next_run(client, stepper)).tenant == "small").priority == 1


@pytest.mark.parametrize("settings", ["embedded"], indirect=True)  # Its clock ticks in milliseconds.
def test_runs_that_start_within_one_tick_of_the_clock_keep_their_order(client, stepper):
    started = [client.start("scripted", script()).id for _ in range(12)]
    with stepper.database.transaction() as connection:
        connection.execute(sa.update(tables.runs).values(due_at=datetime(2020, 1, 1, tzinfo=UTC)))

    stepper.dispatch()

    sent = {ticket.run_id for ticket in stepper.tickets}
    assert 0 < len(sent) < len(started) and sent == {*started[: len(sent)]}


def test_an_erased_tenant_leaves_no_trace_in_the_backlog(client, stepper):
    client.set_limit("tenant:*", concurrency=0)
    run = client.start("scripted", script(), tenant="gone")
    stepper.dispatch()
    assert left_over(client)

    run.cancel()
    client.erase_tenant("gone")
    assert left_over(client) == []


@pytest.mark.parametrize("seed", range(3))
def test_no_run_is_forgotten_however_limits_and_controls_interleave(client, make_stepper, seed):
    chance, started = random.Random(seed), []
    steppers = [make_stepper(agent, OTHER, slots=1), make_stepper(slots=1)]
    subjects = ["tenant:*", "tenant:a", "agent:scripted", "group:g"]
    for _ in range(120):
        stepper, roll = chance.choice(steppers), chance.random()
        if roll < 0.25 or not started:
            options = {"tenant": chance.choice("abc"), "priority": chance.randrange(2)}
            name, groups = chance.choice(["scripted", "other"]), chance.choice([[], ["g"]])
            started.append(client.start(name, script([call("a")]), groups=groups, **options))
        elif roll < 0.4:
            rule = chance.choice([{}, {"concurrency": 0}, {"concurrency": 1}, {"rate": "1/h"}])
            client.set_limit(chance.choice(subjects), **rule)
        elif roll < 0.55 and not (run := chance.choice(started).refresh()).status.ended:
            run.resume() if run.status == "paused" else run.pause()
        elif roll < 0.8:
            stepper.dispatcher.dispatch_once()
        elif stepper.tickets:
            stepper.engine.take_turn(stepper.tickets.popleft())

    for subject in subjects:
        client.set_limit(subject)
    for run in started:
        if run.refresh().status == "paused":
            run.resume()
    while any(stepper.step() for stepper in steppers):
        pass
    assert (Counter(run.refresh().status for run in started), left_over(client)) == ({"completed": len(started)}, [])


def test_a_tenants_agents_take_turns(client, make_stepper):
    stepper = make_stepper(agent, OTHER)
    client.set_limit("tenant:*", concurrency=1)
    for name in ["scripted", "other"] * 12:
        client.start(name, script(), tenant="acme")

    names = []
    for _ in range(30):
        names.append(next_run(client, stepper).name)
        client.start(names[-1], script(), tenant="acme")
    assert set(names[5:]) == {"scripted", "other"}


def test_lanes_stay_behind_a_limit_that_opens_while_their_queue_is_full(client, stepper):
    client.set_limit("group:asked", rate="1/h")
    crowd(client, groups=["asked"])
    for _ in range(10):
        client.start("scripted", script(), tenant="free")
    stepper.dispatch()
    client.set_limit("group:asked", rate="1/h")  # Its next turn is due at once.
    stepper.tickets.clear()
    stepper.dispatcher.missing_seconds = 60
    for _ in range(3):
        stepper.dispatcher.dispatch_once()

    assert Counter(row.held_by for row in left_over(client) if hasattr(row, "held_by"))[""] == 1


def test_a_run_leaves_a_full_limit_that_no_longer_applies_to_it(client, make_stepper):
    client.set_limit("group:old", concurrency=1)
    client.start("other", "Hi")
    (busy := make_stepper(AgentConfig(OTHER, groups=["old"]))).dispatch()
    run = client.start("scripted", script())
    make_stepper(AgentConfig(agent, groups=["old"])).run()
    assert (len(busy.tickets), run.refresh().status) == (1, "queued")

    make_stepper().run()
    assert run.result(0) == "done"
