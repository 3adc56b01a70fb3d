import asyncio
import os
import subprocess
import sys
from contextlib import closing

import pytest
from celery import Celery
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from pydantic_ai import Agent

from support.repos import MERGE, agent, plan
from support.scripted import call, script
from support.telemetry import Collector
from support.waiting import until, until_status
from turnkeeper import AsyncClient, Client
from turnkeeper_workers.engine.spans import Spans
from turnkeeper_workers.kinds.runner import UserCode
from turnkeeper_workers.testing.stepper import Stepper
from turnkeeper_workers.worker import trace_export

RUN = "turnkeeper.run.id"


@pytest.fixture
def collector():
    with closing(Collector()) as collector:
        yield collector


@pytest.fixture
def apps_spans(monkeypatch):
    """This process as an application that has set tracing up. The real setter works only once."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return exporter.get_finished_spans


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_one_trace_runs_from_the_apps_start_through_two_workers_and_a_child(fleet, collector, apps_spans, pool):
    def start_worker():
        arguments = ("--pool", pool, "--concurrency", "1")
        return fleet.start_worker(*arguments, source="support.talkative", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)

    child = script([call("confidential", "fail", unless="never", message="a confidential error")])
    prompt = script([call("confidential", "guarded")], [call("b", "delegate", prompts=[child])])
    with trace.get_tracer("shop").start_as_current_span("checkout") as checkout:
        run = fleet.client.start("scripted", prompt)
    first = start_worker()
    until_status(run, "waiting")
    first.terminate()
    second = start_worker()
    run.approve()
    run.result(timeout=60)
    second.terminate()
    assert first.exit_code() == second.exit_code() == 0

    start, spans = apps_spans()[0], {span.id: span for span in collector.spans}
    assert (start.name, start.parent.span_id, start.attributes[RUN]) == (
        "start scripted",
        checkout.context.span_id,
        run.id,
    )
    assert {(span.trace, span.service) for span in spans.values()} == {(f"{start.context.trace_id:032x}", "turnkeeper")}
    turns = [span for span in spans.values() if span.name == "turn scripted"]
    own = [span for span in turns if span.attributes[RUN] == run.id]
    assert [span.attributes["turnkeeper.turn.outcome"] for span in own] == [
        "wait",
        "continue",
        "wait",
        "continue",
        "complete",
    ]
    assert {span.parent for span in own} == {f"{start.context.span_id:016x}"}
    [childs] = [span for span in turns if span not in own]
    assert (childs.parent, childs.failed, childs.attributes["error.type"]) == (own[2].id, True, "OSError")

    def turn_of(span):
        return span if span in turns else turn_of(spans[span.parent])

    assert [turn_of(span) for span in spans.values() if span.name == "chat scripted"] == [
        own[0],
        own[2],
        childs,
        own[4],
    ]
    assert [turn_of(span) for span in spans.values() if span.name == "execute_tool fail"] == [childs]
    assert {span.name for span in spans.values() if span.name.startswith("invoke_agent")} == {"invoke_agent scripted"}
    assert [span.name for span in spans.values() if span.failed and turn_of(span) in own] == []
    assert b"confidential" not in b"".join(collector.bodies)


def test_a_celery_producer_passes_its_trace_in_a_header(fleet, redis, collector):
    fleet.start_worker(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, OTEL_BSP_SCHEDULE_DELAY="50", OTEL_SERVICE_NAME="ai")
    producer = Celery(broker=redis.url, set_as_current=False)

    for header in ("nonsense", f"00-{'a' * 32}-{'b' * 16}-01"):
        producer.send_task(
            "turnkeeper.start", ["scripted", script()], queue="turnkeeper", headers={"traceparent": header}
        )

    def turns():
        return [span for span in collector.spans if span.name == "turn scripted"]

    until(lambda: len(turns()) == 2)
    assert sorted((span.trace == "a" * 32, span.service) for span in turns()) == [(False, "ai"), (True, "ai")]


def test_a_plan_that_was_started_outside_any_trace_is_still_one_trace(yard, repo, request):
    run = yard.start(plan(repo, agent("echo a > a"), MERGE))
    spans = request.getfixturevalue("apps_spans")
    yard.stepper.engine.spans = Spans(trace.get_tracer_provider(), "worker")

    yard.finish(run)

    assert {span.attributes["turnkeeper.run.kind"] for span in spans()} == {"plan", "job", "command"}
    assert len({span.context.trace_id for span in spans()}) == 1


def test_a_sampler_keeps_or_drops_a_run_as_a_whole(embedded_settings):
    provider, exporter = TracerProvider(ParentBasedTraceIdRatio(0.5), shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    chatty = Agent("test", name="chatty", tools=[lambda: "ok"])
    with Client(embedded_settings) as client, closing(Stepper([chatty], embedded_settings)) as stepper:
        stepper.engine.spans = Spans(provider, "worker")
        runs = [client.start("chatty", "hello") for _ in range(20)]
        stepper.run()

    kept = [span.attributes[RUN] for span in exporter.get_finished_spans()]
    assert {kept.count(run.id) for run in runs} == {0, 2}


def test_an_async_start_is_inside_the_callers_span(embedded_settings, apps_spans):
    async def checkout():
        async with AsyncClient(embedded_settings) as client:
            with trace.get_tracer("shop").start_as_current_span("checkout"):
                return [await client.start("scripted", "hello", key="once") for _ in range(2)]

    first, _ = asyncio.run(checkout())

    *starts, outer = apps_spans()
    assert [(span.parent.span_id, span.attributes[RUN]) for span in starts] == [(outer.context.span_id, first.id)] * 2


@pytest.mark.parametrize("settings", ["embedded"], indirect=True)
@pytest.mark.parametrize(
    ("choice", "shown"), [("none", "spans"), ("silent", "nothing"), ("own", "content"), ("for all", "content")]
)
def test_an_applications_own_choices_stand(client, make_stepper, apps_spans, monkeypatch, choice, shown):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "console")
    monkeypatch.setattr(Agent, "_instrument_default", False)
    own, agent = trace.get_tracer_provider(), Agent("test", name="agent")
    agent.instrument = instrument = {"silent": False, "own": True}.get(choice)
    Agent.instrument_all(choice == "for all")
    client.start("agent", "A private matter")
    stepper = make_stepper(agent)
    stepper.engine.runners = {
        "agent": UserCode(stepper.catalog.agents, stepper.database.settings, None, is_traced=True)
    }
    stepper.run()
    stepper.user_code.close()

    of_requests = [str(span.attributes) for span in apps_spans() if span.name.startswith("chat")]
    assert (trace_export.tracer_provider(), agent.instrument) == (own, instrument)
    assert ["A private matter" in each for each in of_requests] == [shown == "content"] * (shown != "nothing")


def test_tracing_is_off_unless_asked_for_and_a_missing_exporter_is_named(monkeypatch, caplog):
    assert trace_export.tracer_provider() is None

    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "pigeon")
    trace_export.warn_of_missing_exporters()

    assert trace_export.tracer_provider() is None
    assert 'exporter "pigeon", which is not installed' in caplog.text


def test_a_client_does_not_import_opentelemetry(embedded_settings):
    code = "import sys, turnkeeper; turnkeeper.Client().start('a', 'b'); print('opentelemetry' in sys.modules)"
    environment = os.environ | {"TURNKEEPER_HOME": str(embedded_settings.home)}

    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "False\n"
