"""One module per contender, imported only in the process that measures it.

A module has one async context manager for each shape of work that it can do. It sets up, and yields
the job to time. Every child returns its number plus one, and the job returns the sum.

    sequence(count, tracer_provider=None)   children 0 to count - 1, one after another
    with_context(count, context)            the same, but each child adds context["step"]
    fan_out(count)                          the same children, all at once
    tree(depth, width)                      every leaf is child 0
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

Job = Callable[[], Awaitable[int]]
Setup = AbstractAsyncContextManager[Job]


class Contender(NamedTuple):
    title: str
    distribution: str | None = None
    pin: str | None = None  # for a peer, the version that the targets refer to


CONTENDERS = {
    "bare": Contender("Bare asyncio"),
    "autogen": Contender("autogen-core", "autogen-core", "0.7.5"),
    "ours": Contender("skill-orchestrator", "skill-orchestrator"),
}
