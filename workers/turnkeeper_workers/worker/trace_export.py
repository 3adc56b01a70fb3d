"""Turns tracing on in a process that takes turns: with the application's provider, or from the OTEL_* variables."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Iterable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from opentelemetry import trace
from pydantic_ai import Agent, InstrumentationSettings, RunContext
from pydantic_ai.agent import WrapperAgent
from pydantic_ai.capabilities import AbstractCapability

from turnkeeper.redaction import redact
from turnkeeper_workers.kinds.config import AnyAgent

log = logging.getLogger("turnkeeper")


class Parking(AbstractCapability[Any]):
    """A call that waits for a time or a child is cancelled with its turn, which Pydantic AI would mark as an error."""

    async def wrap_tool_execute(self, ctx: RunContext[Any], *, args: Any, handler: Any, **_: Any) -> Any:
        try:
            return await handler(args)
        except asyncio.CancelledError:
            if getattr(span := trace.get_current_span(), "name", "").startswith("execute_tool"):
                span.set_status(trace.StatusCode.OK)  # It is final. If the turn has failed, the turn's span says so.
            raise


def provider_for(agents: Iterable[AnyAgent]) -> trace.TracerProvider | None:
    """None means that tracing is off."""
    if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        try:
            _set_up([found for name in _wanted() if (found := _exporter(name))])
        except Exception as error:
            log.error("Runs go on without traces, since the OTEL_* variables are wrong: %s", redact(str(error)))
    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    for agent in agents:
        _instrument(agent)
    return provider


def warn_of_missing_exporters() -> None:
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        for name in [name for name in _wanted() if not _exporter(name)]:
            log.warning(
                'The OTEL_* variables ask for the trace exporter "%s", which is not installed. '
                "Turnkeeper's extra `otel` has OTLP over HTTP.",
                name,
            )


def flush() -> None:
    """A pool's child exits without running the provider's own exit hook."""
    if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        force_flush(3000)


def _wanted() -> list[str]:
    """OpenTelemetry's default is to export to localhost. Here it takes a variable to turn tracing on."""
    default = "otlp" if _otlp("ENDPOINT") else "none"
    names = [name.strip() for name in (os.environ.get("OTEL_TRACES_EXPORTER") or default).lower().split(",")]
    otlp = "otlp_proto_grpc" if _otlp("PROTOCOL") == "grpc" else "otlp_proto_http"
    return [otlp if name == "otlp" else name for name in names if name != "none"]


def _otlp(option: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{option}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{option}")


def _exporter(name: str) -> EntryPoint | None:
    return next(iter(entry_points(group="opentelemetry_traces_exporter", name=name)), None)


def _set_up(exporters: list[EntryPoint]) -> None:
    if not exporters:
        return
    from opentelemetry.sdk.resources import SERVICE_NAME, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: "turnkeeper"}))
    provider = TracerProvider(resource=resource)
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter.load()()))
    trace.set_tracer_provider(provider)


def _instrument(agent: AnyAgent) -> None:
    """Without content, and only where the application has made no choice of its own."""
    while isinstance(agent, WrapperAgent):
        agent = agent.wrapped
    # What `Agent.instrument_all` has set cannot be read in any public way.
    if isinstance(agent, Agent) and agent.instrument is None and not Agent._instrument_default:
        agent.instrument = InstrumentationSettings(
            include_content=False,
            include_binary_content=False,
            include_model_request_parameters=False,
            include_message_history=False,
        )
