"""Turns export on for a command, and finds out which trace a run went into."""

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from orchestrator import setup_telemetry


class Export(SpanProcessor):
    def __init__(self, url: str | None, protocol: str | None, service_name: str | None) -> None:
        setup_telemetry(url, protocol=protocol, service_name=service_name)
        self.trace_ids: dict[object, str] = {}
        """By run id."""
        if isinstance(provider := trace.get_tracer_provider(), TracerProvider):
            provider.add_span_processor(self)

    def on_end(self, span: ReadableSpan) -> None:
        if span.attributes and span.attributes.get("orchestrator.depth") == 0 and span.context:
            run_id = span.attributes.get("orchestrator.run_id")
            self.trace_ids[run_id] = trace.format_trace_id(span.context.trace_id)
