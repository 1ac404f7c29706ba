"""The task store's connections: one pool for the script, and one subscription that feeds the notifier."""

import asyncio
from contextlib import suppress
from importlib.resources import files
from typing import Any

import redis.asyncio as redis

from orchestrator.storage.redis.connection import (
    FORMAT_KEY,
    MIGRATE,
    keeping_cancellation,
    pooled_client,
    require_known,
    store_error,
)
from orchestrator.storage.redis.url import parse_url
from orchestrator.storage.tasks.keys import name
from orchestrator.storage.tasks.notifier import Notifier
from orchestrator.storage.tasks.protocol import Unreachable

TIMEOUT_SECONDS = 10
QUIET_SECONDS = 30


class TaskLink:
    def __init__(self, url: str, notifier: Notifier) -> None:
        url, self._name, _ = parse_url(url)
        # A pool repeats no command by default, which matters: a write whose reply was lost may be done.
        self._client = pooled_client(
            url,
            timeout=3 * TIMEOUT_SECONDS,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
        )
        script = files(__package__).joinpath("tasks.lua").read_bytes()
        self._script = self._client.register_script(MIGRATE.encode() + script)
        # All of a server's databases share its channels.
        self._channel = f"orchestrator:tasks:{self._client.connection_pool.connection_kwargs.get('db', 0)}"
        self._notifier = notifier
        self._listener: asyncio.Task[None] | None = None

    async def open(self) -> None:
        _, version = await self.run("format", FORMAT_KEY)
        require_known(version, self._name)
        self._listener = asyncio.create_task(self._listen())

    async def close(self) -> None:
        while self._listener is not None and not self._listener.done():
            self._listener.cancel()  # repeated, as the client's time-outs can swallow a cancellation
            await asyncio.wait([self._listener], timeout=0.1)
        await self._client.aclose()

    async def run(self, operation: str, *arguments: str | bytes | float) -> Any:
        try:
            with keeping_cancellation():
                return await self._script(args=[operation, self._channel, *arguments])
        except (redis.RedisError, OSError) as error:
            away = isinstance(error, redis.ConnectionError | redis.TimeoutError | OSError)
            if away and not isinstance(error, redis.AuthenticationError):
                raise Unreachable(f"The store {self._name} cannot be reached: {error}") from None
            raise store_error(error, self._name) from None

    async def _listen(self) -> None:
        while True:
            with suppress(redis.RedisError, OSError):
                async with self._client.pubsub() as channel:
                    await channel.subscribe(self._channel)
                    await self._relay(channel)
            await asyncio.sleep(0.5)

    async def _relay(self, channel: redis.client.PubSub) -> None:
        """Returns when the connection no longer answers."""
        while True:
            message = await channel.get_message(timeout=QUIET_SECONDS)
            if message is None:
                await channel.ping()
                message = await channel.get_message(timeout=TIMEOUT_SECONDS)
            if message is None:
                return
            if message["type"] == "subscribe":  # notices were lost until now, so all must read again
                self._notifier.notify(*self._notifier.listeners)
            elif message["type"] == "message":
                self._notifier.notify(name(message["data"].decode()))
