"""Turns export on for a command, and finds out which trace a run went into."""

from collections import deque

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from orchestrator import setup_telemetry

MOST_KEPT = 100


class Export(SpanProcessor):
    def __init__(self, url: str | None, protocol: str | None, service_name: str | None) -> None:
        setup_telemetry(url, protocol=protocol, service_name=service_name)
        self._latest: deque[tuple[object, str]] = deque(maxlen=MOST_KEPT)  # a server never stops adding
        if isinstance(provider := trace.get_tracer_provider(), TracerProvider):
            provider.add_span_processor(self)

    def on_end(self, span: ReadableSpan) -> None:
        submitted = span.kind is trace.SpanKind.PRODUCER  # to a cluster, where the root's span is made
        if span.attributes and (submitted or span.attributes.get("orchestrator.depth") == 0) and span.context:
            run_id = span.attributes.get("orchestrator.run_id")
            self._latest.append((run_id, trace.format_trace_id(span.context.trace_id)))

    def trace_of(self, run_id: str) -> str | None:
        return dict(self._latest.copy()).get(run_id)
