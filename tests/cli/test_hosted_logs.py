"""What `serve` and `worker` log."""

import subprocess
import sys

PROGRAM = """
import logging
from orchestrator.cli.commands.hosting import log_to_stderr

log_to_stderr()
try:
    raise ConnectionError("no answer from postgres://ann:hunter2@db/orders")
except ConnectionError:
    logging.getLogger("orchestrator").exception("Sent %s", {"api_key": "hunter2"})
"""


def test_credentials_are_masked_in_a_log_record_and_its_traceback():
    log = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stderr
    assert "hunter2" not in log
    assert "api_key" in log and "postgres://ann:***@db/orders" in log
