import pytest

from tests.services.valkey import redis_url, valkey_server  # noqa: F401


@pytest.fixture(params=["sqlite", pytest.param("redis", marks=pytest.mark.service)])
def store(request, tmp_path):
    return str(tmp_path / "runs.db") if request.param == "sqlite" else request.getfixturevalue("redis_url")
