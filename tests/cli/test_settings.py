"""Keys and OTEL_* variables: a bad one stops the command before its run, and a good one does not."""

from pathlib import Path

import pytest

from tests.cli.command import run, write
from tests.services.collector import http_collector

# It asks no model, so that a regression could not send a request to a provider.
TOUCH = """
    @skill
    async def touch(ctx: Context) -> None:
        Path("touched").touch()
"""
OWN_MODEL = """
    from orchestrator import Orchestrator
    app = Orchestrator([touch], model="anthropic:some-model")
"""


@pytest.mark.parametrize(("key", "said"), [("", "Set ANTHROPIC_API_KEY"), ("sk-\u2026", "Copy it again")])
@pytest.mark.parametrize("by_option", [True, False])
def test_a_bad_key_is_reported_before_anything_runs(by_option, key, said):
    write("app.py", TOUCH if by_option else TOUCH + OWN_MODEL)
    done = run("app.py", *(["--model", "anthropic:some-model"] * by_option), ANTHROPIC_API_KEY=key)
    assert done.returncode == 1
    assert said in done.stderr
    assert not Path("touched").exists()


@pytest.mark.parametrize(
    "env",
    [
        {"OTEL_EXPORTER_OTLP_CERTIFICATE": "missing.pem", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"},
        {"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "x"},
        {"OTEL_BSP_MAX_QUEUE_SIZE": "x"},
    ],
)
def test_a_bad_telemetry_variable_is_named(env):
    write("app.py", TOUCH)
    with http_collector(lambda *_: 200) as url:
        done = run("app.py", "--otlp", url.replace("http:", "https:"), **env)
    assert done.returncode == 2
    assert done.stderr.startswith(f"Error: {next(iter(env))}")
    assert not Path("touched").exists()


@pytest.mark.parametrize("env", [{"OTEL_BSP_MAX_QUEUE_SIZE": "100"}, {"OTEL_METRICS_EXPORTER": "prometheus"}])
def test_a_standard_telemetry_setting_leaves_the_trace_working(env):
    write("app.py", TOUCH)
    paths = []
    with http_collector(lambda path, *_: paths.append(path) or 200) as url:
        done = run("app.py", "--otlp", url, **env)
    assert (done.returncode, paths) == (0, ["/v1/traces"])
