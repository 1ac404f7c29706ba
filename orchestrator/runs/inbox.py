"""What waits for a person, across runs."""

import logging
from bisect import insort
from collections.abc import Awaitable, Callable

from msgspec import Struct

from actors.calls.result import Pending
from supervisors.journal.history import History
from supervisors.store import NotStored, Outage, RunQuery, Store, StoreError

_log = logging.getLogger("orchestrator")


class PendingItem(Struct, frozen=True):
    """An `item` that waits for a person, with its run. `since` is in seconds since 1970."""

    run_id: str
    owner: str | None
    skill: str
    since: float
    item: Pending


async def inbox(
    store: Store, query: RunQuery, read: Callable[[str], Awaitable[History]]
) -> list[PendingItem]:
    """It reads only the journals of unfinished runs that have asked, and stops once the page is certain."""
    found: list[PendingItem] = []
    for first_asked, run_id in sorted(await store.asking(query)):
        if query.limit and len(found) >= query.limit and found[query.limit - 1].since <= first_asked:
            break
        try:
            history = await read(run_id)
        except Outage:
            raise
        except NotStored:
            continue
        except StoreError as error:  # one damaged run must not hide what waits in the others
            _log.warning("What waits in the run %s cannot be listed. %s", run_id, error)
            continue
        for asked in [] if history.cancellation else history.all_waiting():
            item = PendingItem(run_id, history.info.owner, history.info.name, asked.time, history.item(asked))
            insort(found, item, key=lambda each: each.since)
    return found[: query.limit]
