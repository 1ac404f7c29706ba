"""Deleting ended tasks and their runs, for an operator who has set `expire_after`."""

import asyncio
import logging

from orchestrator.a2a.server.jobs import Work
from orchestrator.tasks import Cleanup
from supervisors.store import StoreError

SWEEP_SECONDS = 60
_log = logging.getLogger("orchestrator.a2a")


async def expire_for_ever(cleanup: Cleanup, work: Work, age: float) -> None:
    while True:
        try:
            while expired := await cleanup.expire(age):
                gone = [task_id for task_id in expired if await _deleted(work, task_id)]
                if not gone:
                    break
                await cleanup.forget(gone)
        except StoreError as error:
            _log.warning("Old tasks cannot be removed now: %s", error)
        await asyncio.sleep(min(SWEEP_SECONDS, age))


async def _deleted(work: Work, task_id: str) -> bool:
    try:
        await work.delete(task_id)
    except StoreError as error:
        _log.warning("Task %s was deleted, but its run stays for now: %s", task_id, error)
        return False
    _log.info("Task %s was deleted, as expire_after asks.", task_id)
    return True
