"""How long a model request waits after a passing fault, and when it gives up."""

from __future__ import annotations

import logging
import random

import anyio

from actors.model.protocol import ModelError, ModelRequest, ModelResponse
from supervisors.events import ModelWaiting
from supervisors.middleware import Middleware, Send
from supervisors.tree.invocation import Invocation

# Seconds of retrying, from the first fault. A server that never answered is probably a mistyped URL.
RETRY_FOR = 300
RETRY_UNREACHED_FOR = 3
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 8
# An attempt that is cut short is paid for, so far fewer of those fit into the same time.
LONGEST_PAUSE_IF_CHARGED = 120

_jitter = random.Random()  # our own, so that a seeded program's sequence stays as it is


class OutOfPatience(ModelError):
    """A passing fault did not pass in time. Its cause is the last one."""


class Retry(Middleware):
    """Sends one MiniAgent's request again after a passing fault."""

    def __init__(self, agent: Invocation) -> None:
        self._agent = agent

    async def around_model(self, request: ModelRequest, proceed: Send) -> ModelResponse:
        backoff = _Backoff(self._agent)
        while True:
            try:
                return await proceed(request)
            except ModelError as error:
                await backoff.wait_after(error)


class _Backoff:
    """The pauses between the attempts at one request."""

    def __init__(self, node: Invocation) -> None:
        self._node = node
        self._attempts = 0
        self._first_fault = 0.0
        self._pause = FIRST_PAUSE

    async def wait_after(self, error: ModelError) -> None:
        """Raises `ModelError` if there is to be no other attempt."""
        if not error.retry:
            raise error
        now = self._node.run.loop.time()
        self._attempts += 1
        if self._attempts == 1:
            self._first_fault = now
        waited = now - self._first_fault
        left = (RETRY_UNREACHED_FOR if error.unreached else RETRY_FOR) - waited
        if left <= 0 or error.retry_after > left:
            tried = f" It was tried {self._attempts} times in {waited:.0f} s." if self._attempts > 1 else ""
            asked = f" It asked for a wait of {error.retry_after:,.0f} s more." if error.retry_after else ""
            raise OutOfPatience(f"{error}{tried}{asked}") from error

        usual = min(self._pause, LONGEST_PAUSE_IF_CHARGED if error.cut_short else LONGEST_PAUSE)
        self._pause = usual * 2
        pause = max(error.retry_after, min(usual * _jitter.uniform(0.75, 1), left))
        if pause >= self._node.time_left():
            raise OutOfPatience(f"{error}\nThe timeout leaves no time to try again.") from error
        logging.getLogger("orchestrator").log(
            logging.WARNING if self._attempts == 1 else logging.INFO,
            "%s will ask its model again in %.1f s, and keep trying for up to %.0f s: %r",
            " > ".join(self._node.envelope.path),
            pause,
            min(left, self._node.time_left()),
            str(error),
        )
        node = self._node
        node.run.emit(ModelWaiting(id=node.id, path=node.envelope.path, seconds=pause, reason=str(error)))
        await anyio.sleep(pause)
