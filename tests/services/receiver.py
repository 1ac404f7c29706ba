"""A real OTLP receiver, Datadog's test agent, which gives back what it was sent."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

from tests.services.process import HOST, fetch, free_ports, require, running


@contextmanager
def receiver():
    """Yield `urls`, by protocol, and `read("traces" or "metrics")`, which gives the requests so far."""
    main, http, grpc = free_ports(3)
    urls = {"http/protobuf": f"http://{HOST}:{http}", "grpc": f"http://{HOST}:{grpc}"}
    session = f"http://{HOST}:{http}/test/session"
    ports = [f"--port={main}", f"--otlp-http-port={http}", f"--otlp-grpc-port={grpc}"]
    with running([require("ddapm-test-agent"), f"--host={HOST}", *ports], ready=f"{session}/traces"):
        yield SimpleNamespace(urls=urls, read=lambda signal: json.loads(fetch(f"{session}/{signal}")))
