"""The real exporters against a real OTLP receiver and a real Jaeger."""

import pytest

from tests.services.jaeger import jaeger
from tests.services.process import eventually
from tests.services.receiver import receiver
from tests.telemetry.program import TREE, run

pytestmark = pytest.mark.service
each_protocol = pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])


@pytest.fixture(scope="module")
def otlp():
    with receiver() as server:
        yield server


def received(otlp, signal, service):
    """The spans or metrics that one service has sent."""
    kind = "spans" if signal == "traces" else signal
    name = {"key": "service.name", "value": {"string_value": service}}
    groups = [group for request in otlp.read(signal) for group in request[f"resource_{kind}"]]
    ours = [group for group in groups if name in group["resource"]["attributes"]]
    return [item for group in ours for scope in group[f"scope_{kind}"] for item in scope[kind]]


@each_protocol
def test_a_receiver_gets_the_whole_tree_and_no_metrics(otlp, protocol):
    service = f"tree {protocol}"
    code = f"setup_telemetry({otlp.urls[protocol]!r}); play(review())"
    assert run(code, OTEL_EXPORTER_OTLP_PROTOCOL=protocol, OTEL_SERVICE_NAME=service) == ""

    spans = received(otlp, "traces", service)
    names = {span["span_id"]: span["name"] for span in spans}
    assert sorted((span["name"], names.get(span.get("parent_span_id"))) for span in spans) == TREE
    assert len({span["trace_id"] for span in spans}) == 1
    assert received(otlp, "metrics", service) == []


@each_protocol
def test_a_receiver_gets_metrics_when_they_have_an_endpoint(otlp, protocol):
    service = f"metrics {protocol}"
    errors = run(
        "setup_telemetry(); play(review())",
        OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=otlp.urls[protocol],
        OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=protocol,
        OTEL_EXPORTER_OTLP_ENDPOINT=otlp.urls["http/protobuf"],
        OTEL_RESOURCE_ATTRIBUTES=f"service.name={service}",
    )
    assert errors == ""
    assert len(received(otlp, "traces", service)) == len(TREE)
    assert {metric["name"] for metric in received(otlp, "metrics", service)} == {
        "gen_ai.client.operation.duration",
        "gen_ai.client.token.usage",
        "gen_ai.execute_tool.duration",
        "gen_ai.invoke_agent.duration",
        "orchestrator.refusals",
    }


@each_protocol
def test_a_receiver_gets_all_of_a_burst(otlp, protocol):
    service = f"burst {protocol}"
    setup = f"setup_telemetry({otlp.urls[protocol]!r}, protocol={protocol!r}, service_name={service!r})"
    assert run(f"{setup}; play(burst(10_000))") == ""
    assert len({span["span_id"] for span in received(otlp, "traces", service)}) == 10_001


def test_jaeger_shows_the_tree_and_the_refusal():
    with jaeger() as server:
        assert run(f"setup_telemetry({server.otlp!r}); play(review())") == ""
        eventually(lambda: sum(len(t["spans"]) for t in server.traces("skill-orchestrator")) == len(TREE))
        [trace] = server.traces("skill-orchestrator")

    spans = trace["spans"]
    names = {span["spanID"]: span["operationName"] for span in spans}
    parents = [next((names[ref["spanID"]] for ref in span["references"]), None) for span in spans]
    assert sorted(zip(names.values(), parents, strict=True)) == TREE
    [refused] = [span for span in spans if span["operationName"] == "execute_tool send_email"]
    tags = {tag["key"]: tag["value"] for tag in refused["tags"]}
    assert (tags["error"], tags["orchestrator.rule"]) == (True, "undeclared")
