"""One run's events as OpenTelemetry spans."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from actors.calls.result import Err, Error
from actors.model.messages import Message, ToolMessage, UserMessage
from actors.values.encoding import to_json
from actors.values.ids import CallId
from actors.values.masking import masked
from supervisors.events import (
    CallEdited,
    CallEnded,
    CallRestarted,
    CallStarted,
    ClaimMade,
    Compacted,
    Event,
    ModelEnded,
    ModelStarted,
)
from supervisors.telemetry import conventions as names

CONTENT_OPT_IN = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_OPTED_IN = "SPAN_ONLY", "SPAN_AND_EVENT", "TRUE"
# A model can make any of these as long as it likes, and a collector refuses a huge request whole.
MAX_NAME, MAX_TEXT, MAX_LIST = 256, 65_536, 100

Attributes = dict[str, Any]


def global_tracer_provider() -> TracerProvider | None:
    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider) else provider


@lru_cache(maxsize=8)
def _tracer(provider: TracerProvider) -> Tracer:
    return provider.get_tracer(names.SCOPE)


class Spans:
    """An observer that makes a span of each call and each model request."""

    @classmethod
    def of(cls, provider: TracerProvider | None, traceparent: str | None = None) -> Spans | None:
        provider = provider or global_tracer_provider()
        return cls(_tracer(provider), traceparent) if provider else None

    def __init__(self, tracer: Tracer, traceparent: str | None = None) -> None:
        self._tracer = tracer
        self._content = os.environ.get(CONTENT_OPT_IN, "").strip().upper() in _OPTED_IN
        self._outside = context.get_current()
        if traceparent:
            self._outside = TraceContextTextMapPropagator().extract({"traceparent": traceparent})
        self._calls: dict[CallId, tuple[Span, bool]] = {}  # the span, and whether it is a tool's
        self._chats: dict[CallId, tuple[Span, context.Context]] = {}  # the span, and the context before it

    def enter(self, call: CallId) -> None:
        # The task has its own copy of the context, so nothing needs detaching.
        if call in self._calls:
            context.attach(trace.set_span_in_context(self._calls[call][0]))

    def notify(self, event: Event) -> None:
        if type(event) is CallStarted:
            self._start_call(event)
        elif event.id not in self._calls:
            return  # An abandoned call may still be running after its end.
        elif type(event) is CallEnded:
            self._end_call(event)
        elif type(event) is ModelStarted:
            self._start_chat(event)
        elif type(event) is ModelEnded:
            self._end_chat(event)
        elif type(event) is CallRestarted:
            self._restart(event)
        elif type(event) is CallEdited:
            changes = {"orchestrator.arguments": _json(event.arguments)} if self._content else {}
            self._calls[event.id][0].add_event("orchestrator.edit", changes)
        elif type(event) is ClaimMade:
            self._claim(event)
        elif type(event) is Compacted:
            self._compacted(event)

    def _under(self, call: CallId) -> context.Context:
        parent = self._calls.get(call)
        return trace.set_span_in_context(parent[0]) if parent else self._outside

    def _start_call(self, event: CallStarted) -> None:
        operation, name_key = names.OPERATIONS[event.kind]
        name = _clip(event.path[-1], MAX_NAME)
        span = self._tracer.start_span(f"{operation} {name}", self._under(event.id[:-1]))
        is_tool = event.kind == "tool"
        self._calls[event.id] = span, is_tool
        if not span.is_recording():
            return
        attributes: Attributes = {
            names.OPERATION: operation,
            name_key: name,
            names.KIND: event.kind,
            "orchestrator.run_id": event.run_id,
            "orchestrator.path": _clip(" > ".join(event.path)),
            "orchestrator.depth": event.depth,
        }
        if event.tool_call_id:
            attributes["gen_ai.tool.call.id"] = _clip(event.tool_call_id, MAX_NAME)
        if self._content:
            attributes["orchestrator.goal"] = _content(event.goal)
            key = "gen_ai.tool.call.arguments" if is_tool else "orchestrator.arguments"
            attributes[key] = _json(event.arguments)
        span.set_attributes(attributes)

    def _end_call(self, event: CallEnded) -> None:
        span, is_tool = self._calls.pop(event.id)
        if span.is_recording():
            result, usage = event.result, event.result.usage
            attributes: Attributes = {"orchestrator.status": result.status}
            # Zeros are left out: most calls are leaves, and each attribute costs time.
            if usage.calls:
                attributes["orchestrator.usage.calls"] = usage.calls
            if usage.tokens:
                attributes["orchestrator.usage.tokens"] = usage.tokens
            if usage.cost:
                attributes["orchestrator.usage.cost"] = usage.cost
            if event.abandoned:
                attributes["orchestrator.abandoned"] = True
            if isinstance(result, Err):
                attributes |= self._failure(result.error, here=result.error.path == result.path)
                if names.ERROR_TYPE in attributes:
                    span.set_status(StatusCode.ERROR, self._describe(result.error))
            elif self._content:
                attributes["gen_ai.tool.call.result" if is_tool else "orchestrator.output"] = _json(
                    result.value
                )
            span.set_attributes(attributes)
        span.end()

    def _restart(self, event: CallRestarted) -> None:
        span = self._calls[event.id][0]
        if span.is_recording():
            attributes = self._failure(event.error, here=True)
            attributes["orchestrator.attempt"] = event.attempt
            attributes["exception.message"] = self._describe(event.error)
            span.add_event("orchestrator.restart", attributes)

    def _compacted(self, event: Compacted) -> None:
        attributes: Attributes = {
            "orchestrator.compaction.tokens_before": event.tokens_before,
            "orchestrator.compaction.tokens_after": event.tokens_after,
        }
        if self._content and event.summary is not None:
            attributes["orchestrator.compaction.summary"] = _content(event.summary)
        self._calls[event.id][0].add_event("orchestrator.compaction", attributes)

    def _claim(self, event: ClaimMade) -> None:
        span, claim, support = self._calls[event.id][0], event.claim, event.support
        if not span.is_recording():
            return
        attributes: Attributes = {
            "orchestrator.claim.id": claim.id,
            "orchestrator.claim.kind": claim.kind.value,
            "orchestrator.claim.supports": claim.supports,
            "orchestrator.claim.depends_on": [cited.id for cited in claim.depends_on[:MAX_LIST]],
        }
        if support is not None:
            counts = ("independent", "supporters", "opposed", "exact")
            attributes |= {f"orchestrator.support.{name}": getattr(support, name) for name in counts}
        if self._content:  # a source's name is made from arguments, so it is content too
            attributes["orchestrator.claim.statement"] = _content(claim.statement)
            attributes["orchestrator.claim.sources"] = [
                _content(name) for name in sorted(claim.root_sources)[:MAX_LIST]
            ]
        span.add_event("orchestrator.decision" if support else "orchestrator.claim", attributes)

    def _failure(self, error: Error, *, here: bool) -> Attributes:
        attributes: Attributes = {}
        if kind := names.error_type(error):
            attributes[names.ERROR_TYPE] = kind
        if error.rule:
            attributes[names.RULE] = error.rule
        if not here:
            attributes["orchestrator.error.path"] = _clip(" > ".join(error.path))
        elif self._content and error.traceback:
            attributes["exception.stacktrace"] = _content(error.traceback)
        return attributes

    def _describe(self, error: Error) -> str:
        # A refusal is worded from names and limits alone, except for bad arguments and a person's reason.
        safe = error.status == "refused" and error.rule not in (None, "invalid_arguments")
        if self._content:
            return _content(error.message)
        return _clip(error.summary or error.message) if safe else error.status

    def _start_chat(self, event: ModelStarted) -> None:
        span = self._tracer.start_span(f"chat {event.model}", self._under(event.id), SpanKind.CLIENT)
        self._chats[event.id] = span, context.get_current()
        # This is the agent's own task, so an instrumented HTTP client nests under the request.
        context.attach(trace.set_span_in_context(span))
        if not span.is_recording():
            return
        request = event.request
        attributes: Attributes = {
            names.OPERATION: "chat",
            names.PROVIDER: event.provider,
            names.MODEL: event.model,
            "gen_ai.request.max_tokens": request.max_output_tokens,
            "orchestrator.path": _clip(" > ".join(event.path)),
        }
        if self._content:
            attributes["gen_ai.system_instructions"] = _json([_text(request.instructions)])
            attributes["gen_ai.input.messages"] = _json([_message(each) for each in request.messages])
        span.set_attributes(attributes)

    def _end_chat(self, event: ModelEnded) -> None:
        span, before = self._chats.pop(event.id)
        if trace.get_current_span() is span:  # Another task ends the request of an abandoned agent.
            context.attach(before)
        if span.is_recording():
            usage, response = event.usage, event.response
            attributes: Attributes = {
                "gen_ai.usage.input_tokens": usage.input,
                "gen_ai.usage.output_tokens": usage.output,
            }
            if usage.cache_read:
                attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cache_read
            if usage.cache_write:
                attributes["gen_ai.usage.cache_write.input_tokens"] = usage.cache_write
            if event.cost is not None:
                attributes["orchestrator.request.cost"] = event.cost
            if response is None:
                attributes[names.ERROR_TYPE] = event.error or "_OTHER"
                span.set_status(StatusCode.ERROR, event.error)
            else:
                finish = "content_filter" if response.finish == "filtered" else response.finish
                attributes["gen_ai.response.finish_reasons"] = (finish,)
                if self._content:
                    answer = _message(response.message) | {"finish_reason": finish}
                    attributes["gen_ai.output.messages"] = _json([answer])
            span.set_attributes(attributes)
        span.end()


def _message(message: Message) -> Attributes:
    """A message in the shape of the GenAI conventions."""
    if isinstance(message, UserMessage):
        return {"role": "user", "parts": [_text(message.text)]}
    if isinstance(message, ToolMessage):
        reply = {"type": "tool_call_response", "id": message.call_id, "response": message.text}
        return {"role": "tool", "parts": [reply]}
    calls = [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.tool_calls
    ]
    return {"role": "assistant", "parts": [_text(message.text), *calls] if message.text else calls}


def _text(text: str) -> Attributes:
    return {"type": "text", "content": text}


def _json(value: object) -> str:
    return _content(to_json(value))


def _content(text: str) -> str:
    return _clip(masked(text))


def _clip(text: str, limit: int = MAX_TEXT) -> str:
    if len(text) > limit:
        text = f"{text[: limit // 2]}[{len(text) - limit} characters cut]{text[-limit // 2 :]}"
    # One lone surrogate would make the exporter drop the whole batch.
    return text if text.isascii() else text.encode(errors="replace").decode()
