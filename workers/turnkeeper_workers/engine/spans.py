"""A turn's span. It carries ids, names and the type of an error, and never a text that a user or a model wrote."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from turnkeeper import tracing
from turnkeeper.store.turn.claims import Claim


class Spans:
    def __init__(self, provider: trace.TracerProvider, worker: str) -> None:
        self._tracer = provider.get_tracer(tracing.SCOPE)
        self._sampler = getattr(provider, "sampler", None)
        self._worker = worker

    @contextmanager
    def turn(self, run: Claim) -> Iterator[None]:
        """Asyncio copies the context along with the turn's coroutine, so spans on the shared loop fall inside."""
        attributes: dict[str, str | int] = {
            tracing.RUN_ID: run.id,
            tracing.RUN_NAME: run.name,
            "turnkeeper.run.kind": run.kind,
            "turnkeeper.turn.step": run.step,
            "turnkeeper.worker": self._worker,
        }
        with self._tracer.start_as_current_span(
            f"turn {run.name}",
            tracing.context_of(run.trace or self._implied(run.root_id or run.id)),
            trace.SpanKind.CONSUMER,
            attributes,
            record_exception=False,
            set_status_on_exception=False,
        ):
            yield

    def note_ending(self, ending: str, error_type: str | None) -> None:
        span = trace.get_current_span()
        span.set_attribute("turnkeeper.turn.outcome", ending)
        if error_type:
            span.set_attribute("error.type", error_type)
            span.set_status(trace.StatusCode.ERROR)

    def _implied(self, root_id: str) -> str:
        """Nobody has decided whether to sample such a trace. A ratio decides alike in every worker."""
        trace_id = int(tracing.implied(root_id).split("-")[1], 16)
        outside = trace.set_span_in_context(trace.INVALID_SPAN)
        sampled = not self._sampler or self._sampler.should_sample(outside, trace_id, "turn").decision.is_sampled()
        return tracing.implied(root_id, sampled=sampled)
