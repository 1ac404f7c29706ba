"""A real Valkey on loopback.

Import `redis_url` and `valkey_server` into a conftest.py, and each test can have an empty database.
"""

import itertools
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import pytest
import redis

from tests.services.process import HOST, eventually, free_port, require, running

DATABASES = 1024


class Valkey:
    def __init__(self, port, process):
        self.port, self.process = port, process
        self._numbers = itertools.count()

    def fresh_url(self):
        """An empty database. Its number is new, so that an earlier test's straggler cannot write to it."""
        url = f"redis://{HOST}:{self.port}/{next(self._numbers) % DATABASES}"
        with redis.Redis.from_url(url) as client:
            client.flushdb()
        return url

    def has_loaded(self):
        try:
            with redis.Redis(HOST, self.port) as client:
                return client.ping()
        except redis.BusyLoadingError:
            return False
        except redis.AuthenticationError:
            return True


@contextmanager
def valkey(*options, port=None, folder=None):
    """`options` go to the server. With a `folder` its data survives a restart."""
    port = port or free_port()
    command = [
        require("valkey-server"),
        "--bind",
        HOST,
        "--port",
        port,
        "--databases",
        DATABASES,
        "--save",
        "",
    ]
    command += ["--appendonly", "yes", "--appendfsync", "always"]
    with (
        TemporaryDirectory() as scratch,
        running([*command, "--dir", folder or scratch, *options], ready=port) as process,
    ):
        server = Valkey(port, process)
        eventually(server.has_loaded)
        yield server


@pytest.fixture(scope="session")
def valkey_server():
    with valkey() as server:
        yield server


@pytest.fixture
def redis_url(valkey_server):
    return valkey_server.fresh_url()
