"""A task store hands out access, and is itself given only to the code that assembles a server."""

import os
from collections.abc import Sequence
from typing import Self

from orchestrator.storage.backends import task_backend_at
from orchestrator.storage.tasks.page_tokens import PageTokens
from orchestrator.storage.tasks.protocol import Backend
from orchestrator.tasks.owner_view import View
from orchestrator.tasks.server_access import Cleanup, Dispatch, Progress, Retry


class TaskStore:
    """Use it in `async with`. A failure of the database is a `StoreError`, which is not for callers' eyes."""

    def __init__(self, backend: Backend, tokens: PageTokens) -> None:
        self._backend = backend
        self._tokens = tokens
        self.progress = Progress(backend)
        self.dispatch = Dispatch(backend)
        self.retry = Retry(backend)
        self.cleanup = Cleanup(backend)

    def view(self, owner: str) -> View:
        """The tasks as `owner` may see them: its own, and those shared with it."""
        return View(self._backend, self._tokens, owner)

    async def __aenter__(self) -> Self:
        try:
            await self._backend.open()
        except BaseException:
            await self._backend.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._backend.close()


def task_store_at(location: str | os.PathLike[str], page_keys: Sequence[bytes]) -> TaskStore:
    """The first of `page_keys` signs page tokens, and any of them is accepted."""
    tokens = PageTokens(page_keys)
    return TaskStore(task_backend_at(location), tokens)
