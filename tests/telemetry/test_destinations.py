"""Arguments and OTEL_* variables, resolved to destinations. Nothing here opens a connection."""

import pytest

from orchestrator.telemetry import export_requested
from orchestrator.telemetry.destinations import GRPC, HTTP, destinations

BASE, PROTOCOL = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_PROTOCOL"
TRACES, METRICS = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"


@pytest.fixture(autouse=True)
def environment(monkeypatch, env):
    for name, value in env.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("endpoint", "env", "expected"),
    [
        (None, {}, [(HTTP, "http://localhost:4318/v1/traces")]),
        (None, {PROTOCOL: "grpc"}, [(GRPC, "http://localhost:4317")]),
        ("http://c:4318/", {}, [(HTTP, "http://c:4318/v1/traces")]),
        ("http://c:4318/v1/traces", {}, [(HTTP, "http://c:4318/v1/traces")]),
        (" https://c/otel?k=1\n", {}, [(HTTP, "https://c/otel/v1/traces?k=1")]),
        ("http://[::1]:4317", {}, [(GRPC, "http://[::1]:4317")]),
        ("http://c:4317", {PROTOCOL: "HTTP/protobuf"}, [(HTTP, "http://c:4317/v1/traces")]),
        ("http://c", {PROTOCOL: HTTP, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": GRPC}, [(GRPC, "http://c")]),
        (None, {BASE: "c:4317", PROTOCOL: "grpc"}, [(GRPC, "c:4317")]),
        ("http://c", {TRACES: "http://t", "OTEL_TRACES_EXPORTER": "none"}, [(HTTP, "http://c/v1/traces")]),
        (None, {BASE: "http://b", TRACES: "http://t/exact"}, [(HTTP, "http://t/exact")]),
        (None, {METRICS: "http://m"}, [(HTTP, "http://m/v1/metrics")]),
        (
            "http://c",
            {"OTEL_METRICS_EXPORTER": "otlp"},
            [(HTTP, "http://c/v1/traces"), (HTTP, "http://c/v1/metrics")],
        ),
        (None, {METRICS: "http://m", "OTEL_METRICS_EXPORTER": "none", "OTEL_TRACES_EXPORTER": "none"}, []),
    ],
)
def test_where_telemetry_goes(endpoint, env, expected):
    assert [(to.protocol, to.url) for to in destinations(endpoint, None, None)] == expected


@pytest.mark.parametrize(
    ("endpoint", "env", "cause"),
    [
        ("", {}, "http:// or https://"),
        ("localhost:4318", {}, "http:// or https://"),
        ("ftp://me:SECRET@c", {}, "http:// or https://"),
        ("http://two words", {}, "http:// or https://"),
        ("http://me:SECRET@c:99999", {}, "malformed host or port"),
        ("http://c:16686", {}, "Jaeger takes traces on port 4318"),
        ("http://me:SECRET@c:4317", {}, "OTEL_EXPORTER_OTLP_HEADERS"),
        (None, {BASE: "http://"}, BASE),
        ("http://c", {PROTOCOL: "http/json"}, f"{PROTOCOL} must be http/protobuf or grpc"),
        ("http://c", {"OTEL_EXPORTER_OTLP_HEADERS": "Authorization: Bearer SECRET"}, "name=value"),
        (None, {"OTEL_TRACES_EXPORTER": "otpl"}, "otlp, console or none"),
    ],
)
def test_nonsense_gets_an_error_that_names_the_cause_and_no_secret(endpoint, env, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        destinations(endpoint, None, None)
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, False),
        ({BASE: "", "OTEL_SERVICE_NAME": "mine"}, False),
        ({BASE: "http://c"}, True),
        ({METRICS: "http://c"}, True),
        ({"OTEL_METRICS_EXPORTER": "prometheus"}, False),
        ({"OTEL_TRACES_EXPORTER": "otlp"}, True),
        ({BASE: "http://c", "OTEL_TRACES_EXPORTER": "none"}, False),
        ({BASE: "http://c", "OTEL_SDK_DISABLED": "TRUE"}, False),
    ],
)
def test_whether_the_environment_asks_for_export(env, expected):
    assert export_requested() is expected
