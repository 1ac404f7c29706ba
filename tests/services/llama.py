"""A real llama-server with a small model, speaking both the OpenAI and the Anthropic API."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.services.process import HOST, free_port, require, running
from tests.services.smollm import GGUF

WINDOW = 8192


@contextmanager
def llama_server():
    """Yield the server's URL. Skips without the program or the model."""
    program = require("llama-server")
    if not GGUF.exists():
        pytest.skip("The test model is missing. To prepare it: uv run --script tests/services/smollm.py")
    port = free_port()
    url = f"http://{HOST}:{port}"
    command = [program, "--model", GGUF, "--host", HOST, "--port", port, "--offline", "--no-webui"]
    command += ["--jinja", "--chat-template-file", Path(__file__).with_name("smollm.jinja")]
    # More threads than free cores make llama.cpp many times slower.
    command += ["--ctx-size", WINDOW, "--parallel", 1, "--threads", 1, "--temp", 0]
    with running(command, ready=f"{url}/health"):
        yield url
