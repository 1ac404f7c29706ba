"""The connections to Redis: one pool for the script, and one subscription that rings the bell."""

import asyncio
from contextlib import suppress
from importlib.resources import files
from typing import Any

from orchestrator.storage.backends import MISSING_EXTRA
from orchestrator.storage.redis.cancelling import keeping_cancellation
from orchestrator.storage.tasks.keys import name
from orchestrator.storage.tasks.notifier import Bell
from orchestrator.storage.tasks.protocol import Unreachable
from supervisors.store import StoreError

try:
    import redis.asyncio as redis

    from orchestrator.storage.redis.runs import FORMAT_KEY, VERSION, require_known
    from orchestrator.storage.redis.url import parse_url
except ImportError:
    raise StoreError(MISSING_EXTRA) from None

CONNECTIONS = 32
TIMEOUT_SECONDS = 10
QUIET_SECONDS = 30


class Link:
    def __init__(self, url: str, bell: Bell) -> None:
        url, self._name, _ = parse_url(url)
        # A pool repeats no command by default, which matters: a write whose reply was lost may be done.
        pool = redis.BlockingConnectionPool.from_url(
            url,
            max_connections=CONNECTIONS,
            timeout=3 * TIMEOUT_SECONDS,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
        )
        self._client = redis.Redis.from_pool(pool)
        self._script = self._client.register_script(files(__package__).joinpath("tasks.lua").read_bytes())
        # All of a server's databases share its channels.
        self._channel = f"orchestrator:tasks:{pool.connection_kwargs.get('db', 0)}"
        self._bell = bell
        self._listener: asyncio.Task[None] | None = None

    async def open(self) -> None:
        _, version = await self.run("format", FORMAT_KEY, VERSION)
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
        except redis.AuthenticationError:
            raise StoreError(f"The store {self._name} refused to sign us in. Check the password.") from None
        except (redis.ConnectionError, redis.TimeoutError, OSError) as error:
            raise Unreachable(f"The store {self._name} cannot be reached: {error}") from None
        except redis.RedisError as error:
            raise StoreError(f"The store {self._name} cannot be used: {error}") from None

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
            if message["type"] == "subscribe":  # rings were lost until now, so everyone must read again
                self._bell.ring(*self._bell.listeners)
            elif message["type"] == "message":
                self._bell.ring(name(message["data"].decode()))
