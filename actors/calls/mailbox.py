"""How messages reach an Actor."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

import anyio

from actors.calls.call import Call, CallTarget, call_to
from actors.values.copying import Portable

M = TypeVar("M", contravariant=True)
R = TypeVar("R", covariant=True)


class Ref(Portable, Generic[M, R]):
    """The address of a started Actor. Whoever holds it, in the same run, may send messages."""

    __slots__ = ("_actor", "_label")

    def __init__(self, actor: CallTarget, label: str) -> None:
        self._actor = actor
        self._label = label

    def message(self, message: M) -> Call[R]:
        """A `Call` that delivers `message`. Pass it to `ctx.call` for the reply, or to `ctx.spawn`."""
        return call_to(self._actor, (message,), {})

    def _rebind(self, actor: CallTarget) -> None:
        """Point at the new instance of the Actor, after a restart or a resume."""
        self._actor = actor

    def _plain(self) -> Any:
        return self._label

    def __repr__(self) -> str:
        return f"<Ref {self._label}>"


class Mailbox:
    """Admits one message at a time. Other senders wait in order, so each queued message has a live call."""

    def __init__(self) -> None:
        self.current: object | None = None
        self._room = anyio.Semaphore(1, fast_acquire=True)

    async def enter(self, message: object) -> None:
        await self._room.acquire()
        self.current = message

    def leave(self, message: object) -> None:
        if self.current is message:
            self.current = None
            self._room.release()
