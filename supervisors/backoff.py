"""How long a model request waits after a passing fault, and when it gives up."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING

import anyio

from actors.model import ModelError
from actors.result import Halt

if TYPE_CHECKING:
    from supervisors.invocation import Invocation

BACKOFF = (0.5, 1.0, 2.0, 4.0, 8.0)
_jitter = random.Random()  # our own, so that a seeded program's sequence stays as it is


class Backoff:
    def __init__(self, node: Invocation) -> None:
        self._node = node
        self._pauses = iter(BACKOFF)

    async def wait_after(self, error: ModelError) -> None:
        """Raises `Halt` if there is to be no other attempt."""
        pause = next(self._pauses, None) if error.retry else None
        if pause is None:
            tries = f" It was tried {len(BACKOFF) + 1} times." if error.retry else ""
            raise Halt("failed", f"{error}{tries}") from error
        pause = max(error.retry_after, pause * _jitter.uniform(0.75, 1))
        if pause >= self._node.time_left():
            raise Halt("failed", f"{error}\nThe timeout leaves no time to try again.") from error
        await anyio.sleep(pause)
