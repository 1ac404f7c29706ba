"""A real Jaeger on loopback, behind a bridge from OTLP, which the packaged version is too old to take.

    python -m tests.services.jaeger                        serve until Ctrl-C
    python -m tests.services.jaeger trace.png COMMAND...   run COMMAND, then screenshot its largest trace

COMMAND finds the endpoint in OTEL_EXPORTER_OTLP_ENDPOINT, and in place of any argument `{otlp}`.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from tests.services.collector import http_collector
from tests.services.jaeger_thrift import batches
from tests.services.process import HOST, eventually, fetch, free_ports, require, running

# A listener that is not moved binds every interface.
LISTENERS = [
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
    "query.http-server.host-port",
]


@dataclass
class Jaeger:
    otlp: str
    ui: str

    def traces(self, service):
        return self._get(f"traces?{urlencode({'service': service})}")

    def services(self):
        return self._get("services")

    def _get(self, path):
        return json.loads(fetch(f"{self.ui}/api/{path}"))["data"] or []


@contextmanager
def jaeger():
    at = {flag: f"{HOST}:{port}" for flag, port in zip(LISTENERS, free_ports(len(LISTENERS)), strict=True)}
    at["reporter.grpc.host-port"] = at["collector.grpc-server.host-port"]
    command = [require("jaeger-all-in-one"), *(f"--{flag}={address}" for flag, address in at.items())]
    with (
        running(command, ready=f"http://{at['admin.http.host-port']}", env={"JAEGER_DISABLED": "true"}),
        http_collector(partial(forward, at["collector.http-server.host-port"])) as bridge,
    ):
        yield Jaeger(otlp=bridge, ui=f"http://{at['query.http-server.host-port']}")


def forward(address, path, _headers, body):
    if path != "/v1/traces":
        return 404  # As a current Jaeger answers metrics.
    for batch in batches(body):
        fetch(f"http://{address}/api/traces", batch, {"Content-Type": "application/x-thrift"})
    return 200


def screenshot(url, file):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --window-size=1500,900 --virtual-time-budget=8000"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["chromium", *flags.split(), f"--user-data-dir={profile}", f"--screenshot={file}", url]
        subprocess.run(command, check=True, capture_output=True, timeout=60)


def main(file=None, *command):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), jaeger() as server:
        print(f"OTLP/HTTP {server.otlp}\nJaeger UI {server.ui}", flush=True)
        if not command:
            signal.pause()
        command = [part.replace("{otlp}", server.otlp) for part in command]
        subprocess.run(command, env=os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": server.otlp})
        traces = eventually(lambda: [each for name in server.services() for each in server.traces(name)], 5)
        largest = max(traces, key=lambda each: len(each["spans"]))
        screenshot(f"{server.ui}/trace/{largest['traceID']}", Path(file).resolve())


if __name__ == "__main__":
    main(*sys.argv[1:])
