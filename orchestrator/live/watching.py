"""Follows a run to its end, and turns a signal into its cancellation or interruption."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn, TextIO, TypeVar

from rich.console import Console

from actors.calls.result import Err, Result
from orchestrator.live.lines import Lines
from orchestrator.live.render import Wording, as_raised
from orchestrator.live.views import Screen, View
from supervisors.pipeline import DRAIN
from supervisors.run import Run

T = TypeVar("T")


async def watch(run: Run[T]) -> Result[T]:
    """Show a run on standard error until it ends, and return its result.

    A terminal gets a live tree and anything else plain lines. An error is printed too; a value is not.
    Ctrl-C cancels the run, whose result is then `cancelled`. A second one raises KeyboardInterrupt.
    """
    view = view_on(sys.stderr)
    result = await follow(run, view, [signal.SIGINT], _interrupt)
    if isinstance(result, Err):
        view.conclude(result.error)
    return result


def view_on(stream: TextIO, wording: Wording = as_raised) -> View:
    console = Console(file=stream, markup=False, emoji=False, highlight=False)
    # FORCE_COLOR makes rich take a pipe for a terminal, so the stream itself is asked too.
    drawable = stream.isatty() and console.is_interactive and console.encoding.startswith("utf")
    return Screen(console, wording) if drawable else Lines(stream, wording)


async def follow(
    run: Run[T],
    view: View,
    cancelling: Collection[signal.Signals],
    leave: Callable[[], NoReturn],
    interrupting: Collection[signal.Signals] = (),
) -> Result[T]:
    """Show the run, which these signals cancel or interrupt. Ctrl-C after a cancel calls `leave`."""
    loop = asyncio.get_running_loop()

    def interrupt() -> None:
        run.interrupt()
        view.say(f"Stopping. Effects in flight get {DRAIN:g} s to finish.", "yellow")

    def on_signal(number: int, _: object) -> None:
        if number in cancelling:
            if view.cancelling and number == signal.SIGINT:
                view.let_go()
                leave()
            view.cancelling = True
            loop.call_soon_threadsafe(run.cancel)
        elif not view.stopping:
            view.interrupting = True
            loop.call_soon_threadsafe(interrupt)

    with _handling([*cancelling, *interrupting], on_signal), view.showing():
        async for event in run.events():
            view.notify(event)
    return await run.result()


_replaced: dict[signal.Signals, Any] = {}
_handlers: dict[signal.Signals, list[Callable[[int, object], None]]] = {}


@contextmanager
def _handling(signals: Iterable[signal.Signals], handler: Callable[[int, object], None]) -> Iterator[None]:
    """Not the loop's own handlers: those would never run while a skill blocks the loop."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signals:
                if not _handlers.setdefault(number, []):
                    _replaced[number] = signal.signal(number, _dispatch)
                _handlers[number].append(handler)
                stack.callback(_release, number, handler)
        yield


def _dispatch(number: int, frame: object) -> None:
    for handler in _handlers[signal.Signals(number)]:
        handler(number, frame)


def _release(number: signal.Signals, handler: Callable[[int, object], None]) -> None:
    # Runs that are watched side by side end in any order. The last one puts the old handler back.
    _handlers[number].remove(handler)
    if not _handlers[number]:
        signal.signal(number, _replaced.pop(number))


def _interrupt() -> NoReturn:
    raise KeyboardInterrupt
