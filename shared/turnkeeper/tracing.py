"""Gives a run the trace of whoever starts it.

A process that has not imported OpenTelemetry has no trace, so nothing here imports it before then.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span

SCOPE = "turnkeeper"
RUN_ID, RUN_NAME = "turnkeeper.run.id", "turnkeeper.run.name"


@contextmanager
def starting(name: str) -> Iterator[Span | None]:
    """The span of a start, which is the parent of the run's turns."""
    if "opentelemetry.trace" not in sys.modules:
        yield None
        return
    from opentelemetry import trace

    span = trace.get_tracer(SCOPE).start_span(f"start {name}", kind=trace.SpanKind.PRODUCER)
    if not span.is_recording():
        # Without an SDK there may still be a caller's context to pass on.
        yield span if span.get_span_context().is_valid else trace.get_current_span()
        return
    # An exception's text may quote the input.
    with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
        span.set_attribute(RUN_NAME, name)
        yield span


@contextmanager
def continuing(header: object) -> Iterator[None]:
    """Make what is started inside part of the trace in a W3C `traceparent` header. A malformed one is ignored."""
    if not isinstance(header, str) or (parent := context_of(header)) is None:
        yield
        return
    from opentelemetry import context

    token = context.attach(parent)
    try:
        yield
    finally:
        context.detach(token)


def for_a_child(parents_trace: str | None, root_id: str) -> str | None:
    """The span that is starting the child if that is in its tree's trace, as a turn is. Otherwise the parent's own."""
    if "opentelemetry.trace" not in sys.modules:
        return parents_trace
    from opentelemetry import trace

    here = traceparent(trace.get_current_span())
    is_within = here and here.split("-")[1] == (parents_trace or implied(root_id)).split("-")[1]
    return here if is_within else parents_trace


def implied(root_id: str, *, sampled: bool = True) -> str:
    """What all workers take for the `traceparent` of a tree that was started outside any trace."""
    # Not the id itself: samplers take a trace id's low bits for random, and some of a UUID's are fixed.
    digits = hashlib.sha256(root_id.encode()).hexdigest()
    return f"00-{digits[:32]}-{digits[32:48]}-{sampled:02x}"


def traceparent(span: Span | None) -> str | None:
    if span is None or not (ids := span.get_span_context()).is_valid:
        return None
    return f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}"


def context_of(header: str) -> Context | None:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator().extract({"traceparent": header}) or None
