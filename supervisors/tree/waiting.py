"""How a call's code waits for other calls."""

import asyncio
import types
from collections.abc import Awaitable, Callable, Generator, Iterable

import anyio

from supervisors.tree.invocation import Invocation
from supervisors.tree.run_state import RunState

# asyncio takes up to three turns of the loop to pass a result through each `wait_for`, `gather` or task.
QUIET_TURNS = 16


class Unwinding(asyncio.Future[None]):
    """A wait for calls that have been stopped, or one from outside the tree."""


def signal(waiter: Invocation) -> asyncio.Future[None]:
    """Something for a call's code to await. While it awaits nothing else, it only waits for its children."""
    run = waiter.run
    future = run.loop.create_future()
    if run.watcher is not None:
        waiter.task.waits = waits = waiter.task.waits or set()
        waits.add(future)
        future.add_done_callback(waits.discard)
        future.add_done_callback(lambda _: run.moved(waiter))
        run.moved(waiter)
    return future


def give_way(waiter: Invocation) -> Awaitable[None]:
    """Yield in place of a wait, or a skill that spins on refused calls would starve its own timeout.

    It is a future, so that the waiter does the same whether a result was waited for or was at hand.
    """
    future = waiter.run.loop.create_future()
    waiter.run.loop.call_soon(resolve, future)
    waiter.run.moved(waiter)
    return future


@types.coroutine
def next_turn() -> Generator[None, None, None]:
    """`asyncio.sleep(0)` at half its cost."""
    yield


def ended(node: Invocation, waiter: Invocation | None = None) -> Awaitable[None]:
    """It always yields to the loop."""
    if node.result is not None:
        return give_way(waiter) if waiter else asyncio.sleep(0)
    future = signal(waiter) if waiter else Unwinding(loop=node.run.loop)
    node.task.listeners += (lambda _: None if future.done() else future.set_result(None),)
    return future


def resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


async def unwind(children: Iterable[Invocation]) -> None:
    """Hold a cancellation back until these stopped calls have ended, so that clean-ups run inside out."""
    with anyio.CancelScope(shield=True):
        for child in children:
            if child.result is None:
                await ended(child)


def when_quiet(run: RunState[Invocation], callback: Callable[[], object]) -> None:
    """Call back once the asyncio tasks that skills have made themselves have acted on what they got.

    The runtime cannot see those tasks, and asyncio does not say when nothing is ready to run. But it runs
    what is ready in order, so this counts turns of the loop in which no call moves. It takes no time.
    """

    def turn(moves: int, left: int) -> None:
        left = left - 1 if moves == run.moves else QUIET_TURNS
        if left:
            run.loop.call_soon(turn, run.moves, left)
        else:
            callback()

    run.loop.call_soon(turn, run.moves, QUIET_TURNS)
