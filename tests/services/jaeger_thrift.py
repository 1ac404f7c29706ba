"""An OTLP trace request as jaeger.thrift batches, in Thrift's binary protocol."""

import json
import struct

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

BOOL, DOUBLE, I32, I64, STRING, STRUCT, LIST = 2, 4, 8, 10, 11, 12, 15
FORMATS = {BOOL: "!?", DOUBLE: "!d", I32: "!i", I64: "!q"}
# For each Python type: its TagType, the field of Tag that holds it, and that field's type.
TAG_TYPES = {str: (0, 3, STRING), float: (1, 4, DOUBLE), bool: (2, 5, BOOL), int: (3, 6, I64)}


def record(*fields):
    """Encode a struct from (number, type, value). A STRUCT, and each item of a LIST, is encoded already."""
    out = bytearray()
    for number, kind, value in fields:
        out += struct.pack("!bh", kind, number)
        if kind == STRING:
            out += struct.pack("!i", len(value.encode())) + value.encode()
        elif kind == LIST:
            out += struct.pack("!bi", STRUCT, len(value)) + b"".join(value)
        else:
            out += value if kind == STRUCT else struct.pack(FORMATS[kind], value)
    return bytes(out) + b"\0"


def batches(body):
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        resource = as_dict(group.resource.attributes)
        process = record((1, STRING, resource.pop("service.name")), (2, LIST, tags(resource)))
        spans = [encode_span(span) for scope in group.scope_spans for span in scope.spans]
        yield record((1, STRUCT, process), (2, LIST, spans))


def encode_span(span):
    values = as_dict(span.attributes)
    values["span.kind"] = Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_").lower()
    if span.status.code == Status.STATUS_CODE_ERROR:
        values |= {"error": True, "otel.status_description": span.status.message}
    ids = (span.trace_id[8:], span.trace_id[:8], span.span_id, span.parent_span_id)
    return record(
        *((number, I64, int.from_bytes(raw, signed=True)) for number, raw in enumerate(ids, 1)),
        (5, STRING, span.name),
        (7, I32, 1),  # sampled
        (8, I64, span.start_time_unix_nano // 1000),
        (9, I64, (span.end_time_unix_nano - span.start_time_unix_nano) // 1000),
        (10, LIST, tags(values)),
        (11, LIST, [encode_event(event) for event in span.events]),
    )


def encode_event(event):
    values = {"event": event.name} | as_dict(event.attributes)
    return record((1, I64, event.time_unix_nano // 1000), (2, LIST, tags(values)))


def tags(values):
    encoded = []
    for key, value in values.items():
        value = value if type(value) in TAG_TYPES else json.dumps(value, default=str)
        tag_type, number, kind = TAG_TYPES[type(value)]
        encoded.append(record((1, STRING, key), (2, I32, tag_type), (number, kind, value)))
    return encoded


def as_dict(attributes):
    return {each.key: as_value(each.value) for each in attributes}


def as_value(value):
    if value.HasField("array_value"):
        return [as_value(item) for item in value.array_value.values]
    return next((content for _, content in value.ListFields()), None)
