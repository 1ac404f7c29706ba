"""Traces and metrics. Nothing here imports OpenTelemetry until the program has asked for it."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from actors.values.keywords import checks_keywords
from orchestrator.telemetry.destinations import destinations, export_requested, sdk_disabled
from supervisors.events import Observer

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

__all__ = ["export_requested", "observers", "setup_telemetry"]


def observers(
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
    traceparent: str | None = None,
) -> list[Observer]:
    """What follows one run. Call it in the caller's context, whose current span becomes the run's parent.

    None stands for the global provider, if the program has set one. A `traceparent` names another parent.
    """
    found: list[Observer] = []
    # A program that has not imported the API cannot have set a global provider.
    if tracer_provider is not None or "opentelemetry.trace" in sys.modules:
        from supervisors.telemetry.spans import Spans

        if spans := Spans.of(tracer_provider, traceparent):
            found.append(spans)
    if meter_provider is not None or "opentelemetry.metrics" in sys.modules:
        from supervisors.telemetry.metrics import Metrics

        if metrics := Metrics.of(meter_provider):
            found.append(metrics)
    return found


@checks_keywords("setup_telemetry")
def setup_telemetry(
    endpoint: str | None = None,
    *,
    metrics_endpoint: str | None = None,
    protocol: str | None = None,
    service_name: str | None = None,
    exit_wait: float = 5.0,
) -> None:
    """Export every run, and the program's own spans, over OTLP. This sets the global providers.

    `endpoint` is a collector's URL, such as "http://localhost:4318". It gets traces only. `protocol` is
    "http/protobuf" or "grpc"; the default is gRPC on port 4317 and HTTP on any other. What is not given here
    comes from the standard OTEL_* variables. A second call with another endpoint adds it to the first.
    If the program has set up OpenTelemetry itself, only endpoints given as arguments are added.
    At exit, what is queued is sent for as long as the collector answers within `exit_wait` seconds.

    Raises ValueError for a setting that makes no sense. It never waits for the collector.
    """
    if not sdk_disabled():
        wanted = destinations(endpoint, metrics_endpoint, protocol)
        from orchestrator.telemetry.providers import install

        install(wanted, service_name, exit_wait)
