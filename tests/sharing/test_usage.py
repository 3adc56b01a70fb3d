"""The fleet's usage. Models are scripted."""

from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from support.repos import agent, plan
from support.scripted import call, script
from turnkeeper import InvalidInput
from turnkeeper.store.db import tables
from turnkeeper.store.db.columns import now
from turnkeeper_workers import current_call, receive, step, workflow


def spend(model, **amounts):
    current_call().report_usage(model=model, **amounts)


@workflow
async def spender() -> None:
    await step("first", spend, "big", input_tokens=100, output_tokens=10, usd=2)
    await receive()
    await step("second", spend, "big", input_tokens=100, output_tokens=10, usd=3)
    await step("third", spend, "mute")


def figures(rows, group):
    return {getattr(row, group): (row.runs, row.usage.input_tokens, row.usage.usd) for row in rows}


def test_each_amount_counts_once_on_its_own_day_and_outlives_its_run(client, make_stepper):
    stepper, run = make_stepper(spender), client.start("spender", tenant="acme")
    stepper.run()
    with client._database.transaction() as connection:
        connection.execute(sa.update(tables.runs).values(created_at=now(-86400), updated_at=now(-86400)))
    assert figures(client.usage("agent"), "agent") == {"spender": (1, 100, 2)}
    run.cancel()
    with client._database.transaction() as connection:
        connection.execute(sa.update(tables.runs).values(updated_at=now(-86400)))
    client.usage()
    run.retry().send("Go on")
    stepper.run()
    client.prune(0)

    assert [*figures(client.usage(), "day").values()] == [(1, 100, 2), (0, 100, 3)]
    assert figures(client.usage("model", tenant="acme"), "model") == {"big": (1, 200, 5), "mute": (1, None, None)}
    assert figures(client.usage("tenant", since=datetime.now(UTC), model="big"), "tenant") == {"acme": (0, 100, 3)}
    assert client.usage([])[0].usage.unpriced_requests == 1
    client.erase_tenant("acme")
    assert client.usage() == []
    with pytest.raises(InvalidInput, match="not by 'week'"):
        client.usage("week")


def test_a_child_counts_for_itself_and_a_coding_agent_by_its_name(either_yard, stepper, client, repo):
    run = client.start("scripted", script([call("ask", "delegate", prompts=[script()])]))
    stepper.run()
    either_yard.run(plan(repo, agent("true"), {"run": "true"}, agents={"coder": {"command": "true"}}) | {"name": "p"})
    either_yard.run(plan(repo, {"agent": "coder", "model": "m"}, agents={"coder": {"command": "true"}}), "x")

    rows = {(row.agent, row.model): (row.runs, row.usage.input_tokens) for row in client.usage(["agent", "model"])}

    assert rows == {
        ("scripted", "scripted"): (2, run.refresh().usage.input_tokens),
        ("scripted", None): (1, None),
        ("coder", "m"): (1, None),
    }
