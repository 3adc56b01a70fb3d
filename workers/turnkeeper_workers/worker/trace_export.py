"""Turns tracing on in a process that takes turns: with the application's provider, or from the OTEL_* variables."""

from __future__ import annotations

import logging
import os
from importlib.metadata import EntryPoint, entry_points

from opentelemetry import trace

from turnkeeper.redaction import redact

log = logging.getLogger("turnkeeper")


def tracer_provider() -> trace.TracerProvider | None:
    """None means that tracing is off."""
    if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        try:
            _set_up([found for name in _wanted() if (found := _exporter(name))])
        except Exception as error:
            log.error("Runs go on without traces, since the OTEL_* variables are wrong: %s", redact(str(error)))
    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider) else provider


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
