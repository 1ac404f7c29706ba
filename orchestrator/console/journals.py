"""The runs that people are looking at, kept so that each look reads only what is new."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from weakref import WeakValueDictionary

from orchestrator.report import ReportFeed
from orchestrator.runs.stored import StoredRuns
from supervisors.journal.history import History

MOST_KEPT = 128  # more than a full inbox


class Journal:
    def __init__(self, history: History) -> None:
        self.history = history

    @cached_property
    def feed(self) -> ReportFeed:
        return ReportFeed(self.history)


class Journals:
    def __init__(self, runs: StoredRuns) -> None:
        self._runs = runs
        self._kept = OrderedDict[str, Journal]()
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    @asynccontextmanager
    async def current(self, run_id: str) -> AsyncIterator[Journal]:
        """The run as it is now. No other request changes it during the block, so a thread may read it."""
        async with self._locks.setdefault(run_id, asyncio.Lock()):
            # Taken out meanwhile, so that one which fails halfway through a read is not used again.
            journal = self._kept.pop(run_id, None)
            if journal and (await self._runs.store.info(run_id)).created == journal.history.info.created:
                await self._runs.catch_up(journal.history)
            else:
                journal = Journal(await self._runs.history(run_id))
            self._kept[run_id] = journal
            if len(self._kept) > MOST_KEPT:
                self._kept.popitem(last=False)
            yield journal
