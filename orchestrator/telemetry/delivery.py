"""The SDK's batching, changed so that a burst fits, trouble costs one warning, and the exit cannot hang."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from enum import Enum
from functools import partial
from typing import Any

from opentelemetry.sdk.metrics.export import MetricExporter, MetricExportResult, PeriodicExportingMetricReader
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

QUEUE_SIZE, BATCH_SIZE = 65_536, 512
# Collectors refuse gRPC messages over 4 MiB.
REQUEST_BYTES = 3_000_000
# How long the exit waits for a collector that is known to be failing: enough for one retry.
RETRY_WAIT = 1.5

_log = logging.getLogger("orchestrator.telemetry")
_serving: ContextVar["Collector | None"] = ContextVar("collector", default=None)


class Collector:
    """How delivery to one address is going. Traces and metrics share it, and so share the one warning."""

    def __init__(self, address: str, exit_wait: float) -> None:
        self.address = address
        self.exit_wait = exit_wait
        self.trouble: str | None = None
        self.last_success = 0.0
        self.given_up = False
        self._unwarned = threading.Lock()

    def send(self, export: Callable[..., Enum], data: object) -> bool:
        if self.given_up:
            return False
        try:
            sent: bool = self.quietly(export, data).name == "SUCCESS"
        except Exception as error:
            sent, self.trouble = False, type(error).__name__
        if sent:
            self.trouble, self.last_success = None, time.monotonic()
        else:
            self.warn(self.trouble or "the export failed")
        return sent

    def quietly(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call into the SDK, with what it logs coming to `hear` instead."""
        token = _serving.set(self)
        try:
            return function(*arguments)
        finally:
            _serving.reset(token)

    def hear(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Queue full"):
            self.warn(self.trouble or "it is too slow, and the queue is full")
        # The text may quote a URL or a header, so only a code or a class name is taken from it.
        for argument in record.args or ():
            if isinstance(argument, Enum):
                self.trouble = f"gRPC {argument.name}"
            elif isinstance(argument, BaseException):
                self.trouble = type(argument).__name__
            elif isinstance(argument, int) and 400 <= argument < 600:
                self.trouble = f"HTTP {argument}"
            else:
                continue
            return
        self.trouble = self.trouble or "it is unavailable"

    def warn(self, why: str) -> None:
        if self._unwarned.acquire(blocking=False):
            _log.warning(
                "Telemetry for %s is being lost (%s). Check that an OTLP collector listens there, and its "
                "protocol and headers. Runs are not affected, and this is said only once.",
                self.address,
                why,
            )


def _divert(record: logging.LogRecord) -> bool:
    collector = _serving.get()
    if collector is not None and record.levelno >= logging.WARNING:
        collector.hear(record)
    return collector is None


for _name in (
    "exporter.otlp.proto.grpc.exporter",
    "exporter.otlp.proto.http.metric_exporter",
    "exporter.otlp.proto.http.trace_exporter",
    "sdk._shared_internal",
):
    logging.getLogger(f"opentelemetry.{_name}").addFilter(_divert)


class _LastFlush:
    """Runs `flush` in a thread, so that the exit can stop waiting for it."""

    def __init__(self, flush: Callable[[], object], collector: Collector) -> None:
        self._flush = flush
        self._collector = collector
        # Python 3.12 starts no thread during exit, so this one waits from the start.
        self._stand_by()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._stand_by)

    def _stand_by(self) -> None:
        self._asked = threading.Event()
        self._thread = threading.Thread(target=self._work, name="telemetry-flush", daemon=True)
        self._thread.start()

    def _work(self) -> None:
        self._asked.wait()
        self._flush()

    def run(self) -> None:
        """Wait for as long as the collector keeps accepting requests."""
        collector, began = self._collector, time.monotonic()
        self._asked.set()
        while self._thread.is_alive() and not collector.given_up:
            patience = min(collector.exit_wait, RETRY_WAIT) if collector.trouble else collector.exit_wait
            if time.monotonic() - max(began, collector.last_success) > patience:
                collector.given_up = True
                collector.warn(collector.trouble or f"no answer in {patience:g} s")
            self._thread.join(0.05)


class _SpanSender(SpanExporter):
    def __init__(self, exporter: SpanExporter, collector: Collector) -> None:
        self._exporter = exporter
        self._collector = collector

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        sent = [self._collector.send(self._exporter.export, part) for part in _requests(spans)]
        return SpanExportResult.SUCCESS if all(sent) else SpanExportResult.FAILURE

    def shutdown(self) -> None:
        return None  # SpanDelivery closes the exporter, even when the SDK's worker is stuck.


def _requests(spans: Sequence[ReadableSpan]) -> Iterator[Sequence[ReadableSpan]]:
    """Split a batch by the size of its text, since the SDK counts only spans."""
    start = size = 0
    for index, span in enumerate(spans):
        groups = (span.attributes, *(event.attributes for event in span.events))
        texts = [value for group in groups if group for value in group.values() if isinstance(value, str)]
        weight = len("".join((span.status.description or "", *texts)).encode(errors="replace"))
        if size and size + weight > REQUEST_BYTES:
            yield spans[start:index]
            start, size = index, 0
        size += weight
    yield spans[start:]


def _size(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip() or str(default)
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"{variable} must be a whole number, 1 or more, not {text!r}.")
    return int(text)


class SpanDelivery(BatchSpanProcessor):
    def __init__(self, exporter: SpanExporter, collector: Collector) -> None:
        size = _size("OTEL_BSP_MAX_QUEUE_SIZE", QUEUE_SIZE)
        batch = min(_size("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", BATCH_SIZE), size)
        super().__init__(_SpanSender(exporter, collector), max_queue_size=size, max_export_batch_size=batch)
        self._exporter = exporter
        self._collector = collector
        self._last_flush = _LastFlush(self._drain, collector)

    def on_end(self, span: ReadableSpan) -> None:
        self._collector.quietly(super().on_end, span)

    def _drain(self) -> None:
        self.force_flush()  # The SDK's shutdown alone would drop what is left after 30 s.
        super().shutdown()  # type: ignore[no-untyped-call]

    def shutdown(self) -> None:
        self._last_flush.run()
        self._collector.quietly(self._exporter.shutdown)


class _MetricSender(MetricExporter):
    def __init__(self, exporter: MetricExporter, collector: Collector) -> None:
        super().__init__(exporter._preferred_temporality, exporter._preferred_aggregation)
        self._exporter = exporter
        self._collector = collector

    def export(self, metrics_data: Any, timeout_millis: float = 0, **_: Any) -> MetricExportResult:
        sent = self._collector.send(self._exporter.export, metrics_data)
        return MetricExportResult.SUCCESS if sent else MetricExportResult.FAILURE

    def force_flush(self, timeout_millis: float = 0) -> bool:
        return True

    def shutdown(self, timeout_millis: float = 0, **_: Any) -> None:
        return None


class MetricDelivery(PeriodicExportingMetricReader):
    def __init__(self, exporter: MetricExporter, collector: Collector) -> None:
        super().__init__(_MetricSender(exporter, collector))
        self._close = partial(collector.quietly, exporter.shutdown)
        self._last_flush = _LastFlush(super().shutdown, collector)

    def shutdown(self, timeout_millis: float = 0, **_: Any) -> None:
        self._last_flush.run()
        self._close()
