import pytest

from tests.store.kit import Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "runs.db")
