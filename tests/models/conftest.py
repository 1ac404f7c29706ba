import os

import pytest

from orchestrator import ProviderModel
from tests.models.server import ScriptedServer

SPECS = {
    "openai": "openai:gpt-5.2",
    "openai-chat": "openai-chat:qwen3:8b",
    "anthropic": "anthropic:claude-sonnet-4-6",
    "google": "google:gemini-3-flash-preview",
}


@pytest.fixture(autouse=True)
def no_real_account(monkeypatch):
    for name in list(os.environ):
        if name.startswith(
            ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "AZURE_", "OPENROUTER_", "OLLAMA_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(autouse=True)
def no_server_reached(monkeypatch):
    """An earlier test's server may have had the same port."""
    monkeypatch.setattr("orchestrator.models.faults.reached", set())


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture(params=SPECS)
def api(request):
    return request.param


@pytest.fixture
def model(api, server):
    return ProviderModel(SPECS[api], base_url=server.url)
