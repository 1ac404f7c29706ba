import os

import pytest

from tests.cluster.fleet import Fleet
from tests.services.temporal import temporal
from tests.services.valkey import redis_url, valkey_server  # noqa: F401

# No test may reach the developer's own Temporal.
for variable in [name for name in os.environ if name.startswith("TEMPORAL_")]:
    del os.environ[variable]
os.environ["TEMPORAL_CONFIG_FILE"] = os.devnull


@pytest.fixture(scope="package")
def address():
    with temporal("other") as server:
        yield server.address


@pytest.fixture
def fleet(address, redis_url, tmp_path):  # noqa: F811
    with Fleet(address, redis_url, tmp_path) as fleet:
        yield fleet
