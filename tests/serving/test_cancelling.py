import asyncio
from contextlib import suppress

from orchestrator.storage.redis.connection import keeping_cancellation


async def test_a_swallowed_cancellation_still_ends_the_task():
    async def command():
        with keeping_cancellation(), suppress(asyncio.CancelledError):
            await asyncio.sleep(60)

    task = asyncio.create_task(command())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
