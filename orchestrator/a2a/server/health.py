"""Whether the server could store a new task now."""

import asyncio
import logging
import math
import shutil
from collections.abc import Iterable
from pathlib import Path
from time import monotonic

from orchestrator.tasks import Progress, Unreachable
from supervisors.store import StoreError

TIMEOUT_SECONDS = 2
FRESH_SECONDS = 0.5
# SQLite writes its log over old pages, so a small write can succeed on a disk that has no room for a task.
LEAST_FREE_BYTES = 16 * 2**20

_log = logging.getLogger("orchestrator.a2a")


class Health:
    """Anyone may ask and a check writes, so callers who come together share one."""

    def __init__(self, progress: Progress, files: Iterable[Path]) -> None:
        self._progress, self._folders = progress, {file.parent for file in files}
        self._status, self._checked = "ok", -math.inf
        self._checking = asyncio.Lock()

    async def status(self) -> str:
        async with self._checking:
            if monotonic() - self._checked > FRESH_SECONDS:
                status, cause = await self._check()
                if status != self._status:
                    _log.warning("Health is now %r. %s", status, cause)
                self._status, self._checked = status, monotonic()
        return self._status

    async def _check(self) -> tuple[str, object]:
        try:
            for folder in self._folders:
                if shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
                    return "disk full", f"Free some space in {folder}."
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self._progress.probe()
        except (Unreachable, TimeoutError) as error:
            return "store unreachable", error
        except (StoreError, OSError) as error:
            return "store cannot be written", error
        return "ok", ""
