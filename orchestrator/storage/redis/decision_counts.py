"""Every run in progress looks for decisions each second, and nearly always finds none.

A request for each would be most of what such a run costs Redis, so looks that come together share one.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from orchestrator.storage.redis.listing import run_key
from supervisors.store import StoreError

WINDOW = 0.1  # seconds that a look waits for others


class DecisionCounts:
    """For one event loop. `send` takes commands and gives their replies."""

    def __init__(self, send: Callable[..., Awaitable[list[Any]]]) -> None:
        self._send = send
        self._next: tuple[list[str], asyncio.Task[dict[str, int]]] | None = None
        self._requests: set[asyncio.Task[dict[str, int]]] = set()

    async def of(self, run_id: str) -> int | None:
        """How many decisions the run has, or None if the server did not say."""
        if self._next is None:
            runs: list[str] = []
            request = asyncio.create_task(self._ask(runs))
            self._next = runs, request
            self._requests.add(request)
            request.add_done_callback(self._requests.discard)
        runs, request = self._next
        runs.append(run_id)
        await asyncio.wait([request])  # unlike a plain await, this cannot cancel it for the others
        return None if request.cancelled() else request.result().get(run_id)

    async def _ask(self, runs: list[str]) -> dict[str, int]:
        await asyncio.sleep(WINDOW)
        self._next = None
        try:
            counts = await self._send(*(("HLEN", f"{run_key(run)}:decisions") for run in runs))
        except StoreError:
            return {}
        return {run: count for run, count in zip(runs, counts, strict=True) if isinstance(count, int)}

    def close(self) -> None:
        for request in self._requests:
            request.cancel()
