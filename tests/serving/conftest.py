import pytest

import orchestrator.a2a  # noqa: F401  (before any test imports the SDK, which warns of its own spans)
from tests.services.valkey import redis_url, valkey_server  # noqa: F401
from tests.serving.servers import SECRET


@pytest.fixture(params=["sqlite", pytest.param("redis", marks=pytest.mark.service)])
def location(request, tmp_path, monkeypatch):
    """An empty store of each kind, as `--store` takes it."""
    if request.param == "sqlite":
        return str(tmp_path / "runs.db")
    monkeypatch.setenv("ORCHESTRATOR_SECRET", SECRET)
    return request.getfixturevalue("redis_url")
