"""Attaches exporters to the global providers, and makes the providers if the program has none."""

import atexit
import sys
import threading
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, MetricExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SpanExporter

from actors.values.options import require_number
from orchestrator.telemetry.delivery import Collector, MetricDelivery, SpanDelivery
from orchestrator.telemetry.destinations import CONSOLE, GRPC, Destination, Signal
from supervisors.telemetry.conventions import SCOPE
from supervisors.telemetry.metrics import global_meter_provider
from supervisors.telemetry.spans import global_tracer_provider

_lock = threading.Lock()
_ours: dict[Signal, object] = {}
_attached: set[tuple[str, str, str]] = set()
_collectors: dict[str, Collector] = {}


def install(wanted: list[Destination], service_name: str | None, exit_wait: float) -> None:
    require_number("setup_telemetry(exit_wait=)", exit_wait, positive=True)
    with _lock:
        for to in wanted:
            key = (to.signal, to.protocol, to.url)
            provider = global_tracer_provider() if to.signal == "traces" else global_meter_provider()
            # A program that set its own provider had the same variables, and would send everything twice.
            covered = provider is not None and provider is not _ours.get(to.signal) and not to.explicit
            if covered or key in _attached:
                continue
            if not isinstance(provider, TracerProvider | MeterProvider | None):
                raise ValueError(
                    f"The program has set a {type(provider).__name__} for {to.signal}, which takes no "
                    "further exporter. Runs already report to it, so set the endpoint there."
                )
            collector = _collectors.setdefault(to.address, Collector(to.address, exit_wait))
            if to.signal == "traces":
                _add_spans(provider, SpanDelivery(_span_exporter(to), collector), service_name)
            else:
                _add_metrics(provider, MetricDelivery(_metric_exporter(to), collector), service_name)
            _attached.add(key)


def _add_spans(provider: Any, delivery: SpanDelivery, service_name: str | None) -> None:
    if provider is None:
        provider = _ours["traces"] = TracerProvider(resource=_resource(service_name))
        trace.set_tracer_provider(provider)
    provider.add_span_processor(delivery)


def _add_metrics(provider: Any, delivery: MetricDelivery, service_name: str | None) -> None:
    if provider is None:
        provider = _ours["metrics"] = MeterProvider([delivery], resource=_resource(service_name))
        metrics.set_meter_provider(provider)
    else:
        provider.add_metric_reader(delivery)
        atexit.register(delivery.shutdown)  # A provider shuts down only the readers that it was made with.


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
