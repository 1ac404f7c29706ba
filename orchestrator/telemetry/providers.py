"""Attaches exporters to the global providers, and makes the providers if the program has none."""

import sys
import threading
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, MetricExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SpanExporter

from actors.limits import require_number
from orchestrator.telemetry.delivery import Collector, MetricDelivery, SpanDelivery
from orchestrator.telemetry.destinations import CONSOLE, GRPC, Destination, Signal
from supervisors.conventions import SCOPE
from supervisors.metrics import global_meter_provider
from supervisors.spans import global_tracer_provider

_lock = threading.Lock()
_ours: dict[Signal, object] = {}
_attached: set[tuple[str, str, str]] = set()
_collectors: dict[str, Collector] = {}


def install(wanted: list[Destination], service_name: str | None, exit_wait: float) -> None:
    require_number("setup_telemetry(exit_wait=)", exit_wait, positive=True)
    with _lock:
        for to in wanted:
            key = (to.signal, to.protocol, to.url)
            provider = _provider(to, service_name)
            if provider is None or key in _attached:
                continue
            collector = _collectors.setdefault(to.address, Collector(to.address, exit_wait))
            if to.signal == "traces":
                provider.add_span_processor(SpanDelivery(_span_exporter(to), collector))
            else:
                provider.add_metric_reader(MetricDelivery(_metric_exporter(to), collector))
            _attached.add(key)


def _provider(to: Destination, service_name: str | None) -> Any:
    """The SDK provider that is to export there, or None if the program's own set-up covers it."""
    traces = to.signal == "traces"
    provider = global_tracer_provider() if traces else global_meter_provider()
    if provider is None:
        if traces:
            trace.set_tracer_provider(provider := TracerProvider(resource=_resource(service_name)))
        else:
            metrics.set_meter_provider(provider := MeterProvider(resource=_resource(service_name)))
        _ours[to.signal] = provider
    # Whoever set a provider had the same variables, so following them again would send everything twice.
    if provider is not _ours.get(to.signal) and not to.explicit:
        return None
    if not isinstance(provider, TracerProvider | MeterProvider):
        raise ValueError(
            f"The program has set a {type(provider).__name__} for {to.signal}, which takes no further "
            "exporter. Runs already report to it, so set the endpoint there."
        )
    return provider


def _resource(service_name: str | None) -> Resource:
    resource = Resource.create()
    if not service_name and str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        service_name = SCOPE
    return resource.merge(Resource({SERVICE_NAME: service_name})) if service_name else resource


def _span_exporter(to: Destination) -> SpanExporter:
    if to.protocol == CONSOLE:
        return ConsoleSpanExporter(out=sys.stderr)  # Standard output is the program's result.
    if to.protocol == GRPC:
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc

        return grpc.OTLPSpanExporter(to.url)
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as http

    return http.OTLPSpanExporter(to.url)


def _metric_exporter(to: Destination) -> MetricExporter:
    if to.protocol == CONSOLE:
        return ConsoleMetricExporter(out=sys.stderr)
    if to.protocol == GRPC:
        from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as grpc

        return grpc.OTLPMetricExporter(to.url)
    from opentelemetry.exporter.otlp.proto.http import metric_exporter as http

    return http.OTLPMetricExporter(to.url)
