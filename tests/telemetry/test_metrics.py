import asyncio
from contextlib import closing
from decimal import Decimal

import pytest
import sqlalchemy as sa
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from support.processes import free_port
from support.repos import MERGE, agent, plan
from support.scripted import call, model, script
from support.telemetry import scrape
from support.waiting import until
from turnkeeper import Client, Settings
from turnkeeper.starts import new_id
from turnkeeper.store.db.columns import now
from turnkeeper.store.db.database import Database
from turnkeeper.store.db.tables import runs
from turnkeeper.store.fleet import counters
from turnkeeper_ops import metrics
from turnkeeper_workers.testing.stepper import Stepper

QUEUE = "turnkeeper.agent.scripted"


def flushed(stepper):
    stepper.engine.metrics.flush_once(stepper.database)
    return scrape(stepper.database)


def test_gauges_count_live_runs_and_the_wait_of_the_oldest_ready_turn(client, stepper):
    client.start("scripted", script())
    client.start("scripted", script([call("a", "guarded")]))
    stepper.run()
    old, _ = client.start("absent", "one"), client.start("absent", "two")
    client.start("absent", "later", delay="1h")
    with client._database.transaction() as connection:
        connection.execute(sa.update(runs).where(runs.c.id == old.id).values(due_at=now(-90)))

    seen = scrape(client._database)

    assert [seen["runs", status] for status in ("queued", "running", "waiting", "blocked")] == [2, 0, 2, 0]
    assert (seen["ready_turns", "turnkeeper.agent.absent"], seen["ready_turns", QUEUE]) == (2, 0)
    assert 89 < seen["oldest_ready_turn_age_seconds", "turnkeeper.agent.absent"] < 150
    assert (seen["slots", "turnkeeper.agent.absent"], seen["slots", QUEUE], seen["workers",]) == (0, 16, 1)


def test_tokens_are_counted_once_across_waits_retries_and_children(client, stepper, probe):
    child = script([call("c")], name="child")
    run = client.start(
        "scripted",
        script([call("a", "guarded")], [call("b", "fail", unless="fixed")], [call("d", "delegate", prompts=[child])]),
    )
    stepper.run()
    run.approve()
    stepper.run()
    flushed(stepper)
    probe.open("fixed")
    run.retry()
    stepper.run()

    seen = flushed(stepper)

    assert run.result(timeout=0) == "done"
    assert seen["tokens_total", "input", QUEUE] == run.refresh().usage.input_tokens == 100 * probe.requests.total()
    assert seen["tokens_total", "output", QUEUE] == run.usage.output_tokens
    assert [seen["turns_total", outcome, QUEUE] for outcome in ("wait", "fail", "complete")] == [2, 1, 2]
    turns = sum(value for (name, *_), value in seen.items() if name == "turns_total")
    assert seen["turn_duration_seconds_count", QUEUE] == seen["turn_duration_seconds_bucket", "600.0", QUEUE] == turns


def test_cost_and_time_add_up(embedded_settings):
    def respond(messages, info):
        parts = [TextPart("done") if len(messages) > 1 else ToolCallPart("look", {})]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=1, cost=Decimal("0.25")))

    async def look() -> None:
        await asyncio.sleep(0.3)

    with Client(embedded_settings) as client:
        run = client.start("priced", "go")
        with closing(
            Stepper([Agent(FunctionModel(respond), name="priced", tools=[look])], embedded_settings)
        ) as stepper:
            stepper.run()
            seen = flushed(stepper)
        usage = run.refresh().usage

    queue = "turnkeeper.agent.priced"
    assert seen["cost_usd_total", queue] == usage.usd == 0.5
    assert seen["turn_duration_seconds_sum", queue] == pytest.approx(usage.seconds, abs=0.001)
    assert (
        seen["turn_duration_seconds_bucket", "0.25", queue] < seen["turn_duration_seconds_bucket", "+Inf", queue] == 2
    )


def test_no_label_names_a_run_a_worker_or_a_host(yard, repo):
    run = yard.start(plan(repo, agent("echo a > a"), MERGE))
    yard.finish(run)
    yard.stepper.engine.metrics.flush_once(yard.stepper.database)

    text = metrics.render(yard.stepper.database)[0].decode()

    assert 'turnkeeper_turn_duration_seconds_count{queue="turnkeeper.path.' in text
    assert not any(name in text for name in (run.id, yard.stepper.engine.worker, yard.stepper.catalog.host.id))


def test_counts_outlast_an_outage_of_the_database(client, stepper):
    client.start("scripted", script())
    stepper.run()
    away = Database(Settings(database_url=f"postgresql://nobody@127.0.0.1:{free_port()}/none"))

    stepper.engine.metrics.flush_once(away)

    assert flushed(stepper)["turns_total", "complete", QUEUE] == 1
    assert flushed(stepper)["turns_total", "complete", QUEUE] == 1


def test_a_scrape_reads_no_ended_run(client, stepper):
    client.start("scripted", script())
    stepper.run()
    with client._database.transaction() as connection:
        ended = dict(connection.execute(sa.select(runs)).mappings().one())
        connection.execute(sa.insert(runs), [ended | {"id": new_id()} for _ in range(1000)])
        connection.exec_driver_sql("ANALYZE")
        explain = "EXPLAIN QUERY PLAN" if client._database.embedded else "EXPLAIN"
        steps = connection.exec_driver_sql(f"{explain} {counters._CENSUS.compile(connection)}").all()

    assert "turnkeeper_runs_live" in str(steps)


def test_one_scrape_has_every_process_of_the_fleet_and_its_takeovers(fleet, probe):
    database = fleet.client._database
    doomed = fleet.start_worker()
    first = fleet.client.start("scripted", script([model(gate="go")], name="first"))
    until(lambda: probe.requests)
    doomed.kill()
    probe.open("go")
    pool = fleet.start_worker("--pool", "prefork", "--concurrency", "2")
    first.result(timeout=60)
    until(lambda: scrape(database).get(("turns_total", "complete", QUEUE)) == 1, "a flush while the worker runs")
    both = [fleet.client.start("scripted", script([call(label, gate="both")])) for label in "ab"]
    probe.wait_until(started="ab")
    probe.open("both")
    for run in both:
        run.result(timeout=60)

    pool.terminate()

    assert pool.exit_code() == 0
    seen = scrape(database)
    assert len({note["pid"] for note in probe.notes("start")}) == 2
    assert (seen["turns_total", "complete", QUEUE], seen["takeovers_total",]) == (3, 1)
    assert seen["tokens_total", "input", QUEUE] == 500
