"""Set-up and delivery, with collectors that are slow, refusing, hanging or dead."""

import socket
import threading
import time
from contextlib import contextmanager

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.services.collector import grpc_collector, http_collector
from tests.services.process import HOST
from tests.telemetry.program import TREE, run

COLLECTORS = {"http/protobuf": http_collector, "grpc": grpc_collector}
each_protocol = pytest.mark.parametrize("protocol", COLLECTORS)


class Inbox:
    def __init__(self, delay=0, first=()):
        self.delay, self.first = delay, list(first)
        self.spans, self.paths, self.headers = [], set(), None

    def __call__(self, path, headers, body):
        time.sleep(self.delay)
        if self.first:
            return self.first.pop(0)
        self.paths.add(path)
        self.headers = headers
        if path.endswith("/v1/traces"):
            for group in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.spans += [span for scope in group.scope_spans for span in scope.spans]
        return 200


@contextmanager
def broken(fault, protocol):
    if fault == "dead":
        with socket.socket() as reserved:  # Bound and not listening, so connections are refused.
            reserved.bind((HOST, 0))
            yield f"http://{HOST}:{reserved.getsockname()[1]}"
        return
    over = threading.Event()
    with COLLECTORS[protocol](lambda *_: over.wait() and 200 if fault == "hanging" else fault) as url:
        try:
            yield url
        finally:
            over.set()


@each_protocol
@pytest.mark.parametrize("fault", ["dead", "hanging", 401, 503])
def test_a_broken_collector_costs_one_warning_without_credentials(fault, protocol):
    wait = 30 if fault == 401 else 0.5  # A refusal ends the wait by itself.
    with broken(fault, protocol) as url:
        secret = url if protocol == "grpc" else url.replace("//", "//me:SECRET@") + "/SECRET?key=SECRET"
        errors = run(
            f"setup_telemetry({secret!r}, metrics_endpoint={secret!r}, exit_wait={wait}); play(burst(1500))",
            OTEL_EXPORTER_OTLP_PROTOCOL=protocol,
            OTEL_EXPORTER_OTLP_HEADERS="authorization=Bearer SECRET",
            OTEL_EXPORTER_OTLP_TIMEOUT="1000",  # An exit that waited for the exporter would never come.
        )
    [warning] = errors.splitlines()
    assert url.removeprefix("http://") in warning
    assert "SECRET" not in warning
    if fault == 401:
        assert "HTTP 401" in warning or "UNAUTHENTICATED" in warning


def test_a_full_queue_is_part_of_the_one_warning():
    with broken("hanging", "http/protobuf") as url:
        errors = run(
            f"setup_telemetry({url!r}, exit_wait=0.2); play(burst(2000))", OTEL_BSP_MAX_QUEUE_SIZE="512"
        )
    [warning] = errors.splitlines()
    assert "queue is full" in warning


def test_a_slow_collector_gets_all_of_a_burst_though_that_takes_longer_than_exit_wait():
    with http_collector(inbox := Inbox(delay=0.2)) as url:
        assert run(f"setup_telemetry({url!r}, exit_wait=2); play(burst(10_000))") == ""
    assert len({span.span_id for span in inbox.spans}) == 10_001


def test_a_passing_fault_loses_nothing_and_says_nothing():
    with http_collector(inbox := Inbox(first=[503])) as url:
        assert run(f"setup_telemetry({url!r}); play(review())") == ""
    assert len(inbox.spans) == len(TREE)


def test_large_content_stays_under_the_grpc_message_limit():
    with grpc_collector(inbox := Inbox()) as url:
        errors = run(
            f"setup_telemetry({url!r}, protocol='grpc'); play(burst(100, 100_000))",
            OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="SPAN_ONLY",
        )
    assert (errors, len(inbox.spans)) == ("", 101)
    assert sum(span.ByteSize() for span in inbox.spans) > 4 * 2**20


@each_protocol
def test_headers_come_from_the_environment(protocol):
    with COLLECTORS[protocol](inbox := Inbox()) as url:
        code = f"setup_telemetry({url!r}, protocol={protocol!r}); play(review())"
        run(code, OTEL_EXPORTER_OTLP_HEADERS="x-key=a%20b")
    assert (inbox.headers["x-key"], inbox.paths) == ("a b", {"/v1/traces"})


@pytest.mark.parametrize("env", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_SAMPLER": "always_off"}])
def test_the_environment_can_turn_export_off(env):
    with http_collector(inbox := Inbox()) as url:
        assert run(f"setup_telemetry({url!r}); play(review())", **env) == ""
    assert inbox.paths == set()


def test_the_console_exporter_writes_to_stderr():
    assert '"invoke_agent review"' in run("setup_telemetry(); play(review())", OTEL_TRACES_EXPORTER="console")


def test_each_destination_gets_each_span_once_however_often_it_is_set_up():
    with http_collector(one := Inbox()) as first, http_collector(two := Inbox()) as second:
        urls = [first, f"{first}/v1/traces", second]
        assert run(f"for url in {urls}: setup_telemetry(url)\nplay(review())") == ""
    assert len(one.spans) == len(two.spans) == len(TREE)


OWN_PROVIDER = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
trace.set_tracer_provider(mine := TracerProvider())
setup_telemetry({})
play(review())
assert trace.get_tracer_provider() is mine
"""


def test_a_provider_that_the_program_set_gains_only_an_endpoint_given_as_an_argument():
    with http_collector(inbox := Inbox()) as url:
        assert run(OWN_PROVIDER.format(""), OTEL_EXPORTER_OTLP_ENDPOINT=url) == ""
        assert inbox.spans == []
        assert run(OWN_PROVIDER.format(repr(url))) == ""
    assert len(inbox.spans) == len(TREE)


def test_a_meter_provider_that_the_program_set_is_flushed_at_exit():
    own = "from opentelemetry import metrics\nfrom opentelemetry.sdk.metrics import MeterProvider\n"
    own += "metrics.set_meter_provider(MeterProvider())\n"
    with http_collector(inbox := Inbox()) as url:
        assert run(f"{own}setup_telemetry(metrics_endpoint={url!r}); play(review())") == ""
    assert inbox.paths == {"/v1/metrics"}


def test_a_forked_worker_flushes_its_own_spans():
    with http_collector(inbox := Inbox()) as url:
        run(f"import os\nsetup_telemetry({url!r})\nos.wait() if os.fork() else play(review())")
    assert len(inbox.spans) == len(TREE)


def test_without_set_up_opentelemetry_is_not_even_imported():
    with http_collector(inbox := Inbox()) as url:
        code = "import sys; play(burst(3)); assert 'opentelemetry' not in sys.modules"
        assert run(code, OTEL_EXPORTER_OTLP_ENDPOINT=url) == ""
    assert inbox.paths == set()
