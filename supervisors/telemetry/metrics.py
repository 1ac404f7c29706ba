"""One run's events as OpenTelemetry metrics. No attribute takes a value that a model or an input chose."""

from __future__ import annotations

from functools import lru_cache

from opentelemetry import metrics
from opentelemetry.metrics import Histogram, MeterProvider

# The API gives its stand-in for "no provider yet" no public name.
from opentelemetry.metrics._internal import _ProxyMeterProvider

from actors.calls.result import Err
from actors.values.ids import CallId
from supervisors.events import CallEnded, CallStarted, Event, ModelEnded, ModelStarted
from supervisors.telemetry import conventions as names

# The buckets that the GenAI conventions advise; those for seconds go on to the default deadline.
SECONDS = [0.01 * 2**n for n in range(19)]
TOKENS = [4**n for n in range(14)]


def global_meter_provider() -> MeterProvider | None:
    provider = metrics.get_meter_provider()
    return None if isinstance(provider, _ProxyMeterProvider) else provider


class _Instruments:
    def __init__(self, provider: MeterProvider) -> None:
        meter = provider.get_meter(names.SCOPE)

        def histogram(name: str, unit: str, description: str) -> Histogram:
            buckets = SECONDS if unit == "s" else TOKENS
            return meter.create_histogram(
                name, unit, description, explicit_bucket_boundaries_advisory=buckets
            )

        self.tokens = histogram("gen_ai.client.token.usage", "{token}", "Tokens charged for a model request")
        self.request = histogram("gen_ai.client.operation.duration", "s", "Duration of a model request")
        self.agent = histogram("gen_ai.invoke_agent.duration", "s", "Duration of a skill, agent or message")
        self.tool = histogram("gen_ai.execute_tool.duration", "s", "Duration of a tool call")
        self.refusals = meter.create_counter("orchestrator.refusals", "{call}", "Calls refused, by rule")


_instruments = lru_cache(maxsize=8)(_Instruments)


class Metrics:
    """An observer that measures calls and model requests, and counts refusals."""

    @classmethod
    def of(cls, provider: MeterProvider | None) -> Metrics | None:
        provider = provider or global_meter_provider()
        return cls(_instruments(provider)) if provider else None

    def __init__(self, instruments: _Instruments) -> None:
        self._instruments = instruments
        self._calls: dict[CallId, CallStarted] = {}
        self._entered: set[CallId] = set()
        self._requests: dict[CallId, ModelStarted] = {}

    def enter(self, call: CallId) -> None:
        self._entered.add(call)

    def notify(self, event: Event) -> None:
        if type(event) is CallStarted:
            self._calls[event.id] = event
        elif type(event) is CallEnded:
            self._call_ended(self._calls.pop(event.id), event)
        elif type(event) is ModelStarted:
            self._requests[event.id] = event
        elif type(event) is ModelEnded and event.id in self._requests:
            self._request_ended(self._requests.pop(event.id), event)

    def _call_ended(self, start: CallStarted, end: CallEnded) -> None:
        error = end.result.error if isinstance(end.result, Err) else None
        # Ancestors that let a refusal through end as refused too, but it is the same refusal.
        if error and error.rule and error.path == end.result.path:
            self._instruments.refusals.add(1, {names.RULE: error.rule})
        # A call that was never admitted has no duration, and its name may be a model's invention.
        if end.id not in self._entered:
            return
        self._entered.remove(end.id)
        operation, name_key = names.OPERATIONS[start.kind]
        attributes = {names.OPERATION: operation, names.KIND: start.kind}
        if start.kind != "agent":  # A MiniAgent's name is a free label.
            attributes[name_key] = start.path[-1]
        if error and (kind := names.error_type(error)):
            attributes[names.ERROR_TYPE] = kind
        duration = self._instruments.tool if start.kind == "tool" else self._instruments.agent
        duration.record(max(0.0, end.time - start.time), attributes)

    def _request_ended(self, start: ModelStarted, end: ModelEnded) -> None:
        attributes = {names.OPERATION: "chat", names.PROVIDER: start.provider, names.MODEL: start.model}
        if end.response or end.usage.input or end.usage.output:
            for kind, count in (("input", end.usage.input), ("output", end.usage.output)):
                self._instruments.tokens.record(count, attributes | {"gen_ai.token.type": kind})
        if end.response is None:
            attributes[names.ERROR_TYPE] = end.error or "_OTHER"
        self._instruments.request.record(max(0.0, end.time - start.time), attributes)
