"""Running a coroutine from ordinary code."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(main: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, which would wait for ever for an abandoned skill that swallows cancellation."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        main.close()
        raise RuntimeError(
            "run_sync cannot be used while an event loop is running. Write: await app.run(...)"
        )
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    try:
        return runner.run(main)
    finally:
        left = asyncio.all_tasks(loop)
        for task in left:
            task.cancel()
        if left and loop.run_until_complete(asyncio.wait(left, timeout=0.1))[1]:
            loop.close()
        else:
            runner.close()
