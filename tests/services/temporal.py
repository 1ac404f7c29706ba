"""A real Temporal server on loopback, with its state in memory."""

import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from tests.services.process import HOST, eventually, free_ports, require, running


@contextmanager
def temporal(*namespaces):
    """Yield its `address` and `process`. It has the namespace `default`, and these."""
    program, (port, http, metrics) = require("temporal"), free_ports(3)
    command = [program, "server", "start-dev", "--headless", "--ip", HOST, "--port", port]
    command += ["--http-port", http, "--metrics-port", metrics, "--log-level", "error"]
    command += [f"--namespace={name}" for name in namespaces]
    address = f"{HOST}:{port}"
    listing = [program, "workflow", "list", "--address", address]
    with running(command, ready=port, env={"TEMPORAL_VERSION_CHECK_DISABLED": "1"}, timeout=120) as process:
        eventually(lambda: subprocess.run(listing, capture_output=True).returncode == 0, 60)
        yield SimpleNamespace(address=address, process=process)
