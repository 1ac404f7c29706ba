"""What can be done with stored runs without running them, and so without their code."""

import getpass
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import anyio

from actors.calls.limits import Limits
from actors.calls.result import Failure, PendingKind, Result
from actors.values.encoding import to_json
from actors.values.keywords import checks_keywords
from actors.values.options import require_type, suggestion
from orchestrator.runs.costs import Costs, totals
from orchestrator.runs.edits import checked_edit
from orchestrator.runs.filters import Moment, Names, run_query
from orchestrator.runs.inbox import PendingItem, inbox
from orchestrator.runs.origin import CLUSTER, Origin
from supervisors.conversation.reading import bind
from supervisors.journal import entries
from supervisors.journal.class_lookup import Unreadable
from supervisors.journal.history import History
from supervisors.policy.authority import Authority
from supervisors.replay import stored_chunks
from supervisors.store import (
    GROUP_END,
    UNFINISHED,
    Decision,
    NotStored,
    RunActive,
    RunInfo,
    Store,
    StoreError,
)
from supervisors.tree.failures import can_be_retried

Wake = Callable[[str, Origin], Awaitable[None]]
_LAST_OWNER = "the process that ran it"
_TAKES = {"approval": ("approve", "reject"), "question": ("answer", "reject")}


def takes(kind: PendingKind) -> tuple[str, ...]:
    return _TAKES.get(kind, ("approve", "reject", "answer"))


class Waiting(NamedTuple):
    """What a decision needs to know of its run and its item."""

    origin: Origin
    kind: PendingKind


class StoredRuns:
    """The runs in an app's store, as `app.runs` gives them."""

    def __init__(self, store: Store, wake: Wake | None = None, /) -> None:
        """`wake` tells the workers of a cluster that one of their runs has a new decision."""
        self.store, self.wake = store, wake
        # The last run decided on, so that the next decision on it reads only what is new.
        self._deciding: History | None = None

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Store]:
        """Keep the store open for the length of an `async with` block."""
        self.store.open()
        try:
            yield self.store
        finally:
            with anyio.CancelScope(shield=True):
                await self.store.close()

    @asynccontextmanager
    async def owning(self, run_id: str, first: tuple[str, str, bytes] | None = None) -> AsyncIterator[None]:
        """Own a stored run, or with `first` (its name, goal and first chunk) a new one."""
        _require_run(run_id)
        if self._deciding and self._deciding.info.run_id == run_id:
            self._deciding = None
        async with self.opened() as store:
            mine = True  # if the wait below is cancelled, the store may have given it to us all the same
            try:
                try:
                    await (store.create(run_id, *first) if first else store.acquire(run_id))
                except StoreError:
                    mine = False
                    raise
                yield
            finally:
                # A run that cannot be released now becomes free once the store is back.
                with anyio.CancelScope(shield=True), suppress(StoreError):
                    if mine:
                        await store.release(run_id)

    @checks_keywords("app.runs.runs")
    async def runs(
        self,
        *,
        status: Names = None,
        owner: Names = None,
        skill: str | None = None,
        since: Moment = None,
        until: Moment = None,
        search: str | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> list[RunInfo]:
        """A `RunInfo` for each stored run that passes the filters, newest first.

        `status` and `owner` take one name or several. `since` and `until` bound when a run started, as a
        datetime or seconds since 1970. `search` looks in the goal, id and skill, in any letter case.
        For pages, give a `limit`, and as `after` the id of the last run on the page before.
        """
        query = run_query(status, owner, skill, since, until, search, limit, after)
        _require_run(after or "")
        async with self.opened() as store:
            return await store.find(query)

    @checks_keywords("app.runs.pending")
    async def pending(
        self, *, owner: Names = None, skill: str | None = None, limit: int | None = None
    ) -> list[PendingItem]:
        """What waits for a person in any run, longest wait first. The filters are those of `runs`."""
        query = run_query(owner=owner, skill=skill, limit=limit)
        async with self.opened() as store:
            return await inbox(store, query, self.history)

    @checks_keywords("app.runs.costs")
    async def costs(
        self, *, owner: Names = None, skill: str | None = None, since: Moment = None, until: Moment = None
    ) -> Costs:
        """What the runs that started in a period have spent, in all and by owner, skill and model."""
        query = run_query(owner=owner, skill=skill, since=since, until=until)
        async with self.opened() as store:
            return totals(await store.summaries(query))

    async def history(self, run_id: str) -> History:
        """One run's record, as `html_report` takes it. Raises `StoreError` if there is none."""
        _require_run(run_id)
        async with self.opened() as store:
            history = History(await store.read(run_id))
            await bind(store, history.unpacker, {})
            return history

    async def decide(
        self,
        run_id: str,
        item: str,
        action: Any,
        text: str = "",
        by: str | None = None,
        live: Waiting | None = None,
        arguments: Mapping[str, Any] | None = None,
        authority_of: Callable[[History], Authority] | None = None,
    ) -> Decision:
        """`live` is what the run itself says, if it is in this process.

        `arguments` are an approval's changes. They are checked at once if `authority_of` gives the code.
        """
        require_type("approve(arguments=)", arguments, Mapping)
        if not isinstance(text, str):
            raise TypeError(f"An answer or a reason is a string, not {type(text).__name__}.")
        async with self.opened() as store:
            changes = None
            if live and action in takes(live.kind) and not arguments:
                origin = live.origin
            else:
                history = await self._check(run_id, item, action)
                origin = history.began.origin
                if arguments and (asked := history.waiting(item)):
                    authority = authority_of(history) if authority_of else None
                    changes = checked_edit(history, asked, arguments, authority)
            decision = Decision(item, action, text, by or login_name(), time.time(), changes)
            await store.decide(run_id, decision)
            await self._wake(run_id, origin)
            return decision

    async def _check(self, run_id: str, item: str, action: str) -> History:
        """Raises unless the item takes this action. The store refuses one that is already decided."""
        history, self._deciding = self._deciding, None  # taken, as another task may be deciding too
        info = await self.store.info(run_id) if history and history.info.run_id == run_id else None
        if history is None or info is None or info.created != history.info.created:
            history = await self.history(run_id)
        elif info != history.info or info.active or not history.waiting(item):
            await self.catch_up(history)
        self._deciding, asked = history, history.waiting(item)
        if history.finished:
            raise StoreError(f"The run {run_id} has ended as {history.info.status}, so nothing in it waits.")
        if asked is None and item not in history.decisions:
            pending = [each.id for each in history.pending]
            listed = f"These wait: {', '.join(pending[:20])}" if pending else "Nothing waits now."
            raise StoreError(
                f"The run {run_id} has no pending item {item!r}.{suggestion(item, pending)} {listed}"
            )
        if asked and action not in (fitting := takes(asked.kind)):
            raise StoreError(f"{history.item(asked)} takes {' or '.join(fitting)}, not {action}.")
        return history

    async def leave_outcomes(self, run_id: str, outcomes: Mapping[str, Any]) -> None:
        """For an owner that has lost its run: answer what the new one will ask about these effects."""
        for item, value in outcomes.items():
            with suppress(StoreError, TypeError, ValueError):  # then a person is asked
                text = to_json(value, strict=True)
                await self.store.decide(run_id, Decision(item, "answer", text, _LAST_OWNER, time.time()))
                await self._wake(run_id, (await self.history(run_id)).began.origin)

    async def catch_up(self, history: History) -> None:
        """Read what has been written since."""
        async with self.opened() as store:
            history.extend(await store.read(history.info.run_id, history.chunks, len(history.decisions)))
            await bind(store, history.unpacker, {})

    async def reopen_for_retry(self, run_id: str, limits: Limits | None = None) -> None:
        """Make a run that ended badly unfinished again, so that the next resume retries it."""
        async with self.owning(run_id):
            history = await self.history(run_id)
            require_retriable(history, limits)
            await self.mark_retried(history, limits)

    async def mark_retried(self, history: History, limits: Limits | None) -> None:
        """For its owner."""
        chunk = stored_chunks.retried(limits or Limits())
        await self.store.append(history.info.run_id, chunk, "interrupted", sync=True)
        await self.catch_up(history)

    async def _wake(self, run_id: str, origin: Origin) -> None:
        if self.wake is not None and CLUSTER in origin:
            await self.wake(run_id, origin)

    async def cancel(self, run_id: str, by: str | None = None) -> Decision:
        """A run that has an owner is left a request, which that owner sees within a second."""
        async with self.opened() as store:
            history = await self.history(run_id)
            if history.finished:
                raise StoreError(f"The run {run_id} has already ended as {history.info.status}.")
            if (decision := history.cancellation) is None:
                decision = Decision(history.cancel_id, "cancel", "", by or login_name(), time.time())
                await store.decide(run_id, decision)
            with suppress(RunActive):
                async with self.owning(run_id):
                    await self.end_if_cancelled(run_id)
            await self._wake(run_id, history.began.origin)
            return decision

    async def end_if_cancelled(self, run_id: str) -> History:
        """For its owner: the run's history, after honouring any request to cancel it."""
        history = await self.history(run_id)
        if history.finished or history.cancellation is None:
            return history
        return await self.end(history, "cancelled", f"The run was cancelled by {history.cancellation.by}.")

    async def end(self, history: History, status: Failure, why: str) -> History:
        """For its owner: end a run that is not running."""
        run_id = history.info.run_id
        await self.store.append(run_id, stored_chunks.ending(history, status, why), status, sync=True)
        return await self.history(run_id)

    async def hold_up(self, run_id: str, why: str) -> None:
        """For its owner: say why it cannot go on. However often it is tried, a reason is written once."""
        history = await self.history(run_id)
        if why not in held_up_by(history):
            await self.store.append(run_id, stored_chunks.held_up(why), history.info.status, sync=False)

    @checks_keywords("app.runs.prune")
    async def prune(self, older_than: float, unfinished: bool = False) -> Sequence[RunInfo]:
        """Delete the runs that are so many seconds old. Unfinished ones stay unless asked for."""
        async with self.opened() as store:
            gone = []
            for info in await store.runs():
                if info.updated <= time.time() - older_than and (unfinished or info.status not in UNFINISHED):
                    with suppress(RunActive):
                        await store.delete(info.run_id)
                        gone.append(info)
            return gone


def _require_run(run_id: str) -> None:
    """The store would take the key of a conversation too, and ids often come from a request."""
    if GROUP_END in str(run_id):
        raise NotStored(f"There is no run {run_id!r}. To list them: orchestrator runs")


def require_retriable(history: History, limits: Limits | None) -> None:
    require_type("retry(limits=)", limits, Limits)
    run_id, status = history.info.run_id, history.info.status
    if isinstance(history.entries[-1], entries.Retried):
        return  # the last retry never got going
    if not history.finished:
        raise StoreError(f"The run {run_id} has not ended, so there is nothing to retry. Resume it.")
    ended = history.calls[(0,)].ended
    error = ended.result.error if ended else None
    rule = error.rule if error else None
    if error is None or not can_be_retried(error.status, rule, error.path):
        raise StoreError(
            f"The run {run_id} ended as {status}{f' ({rule})' if rule else ''}. Only one that failed, "
            "timed out or reached a limit can be retried. Start a new run."
        )


def held_up_by(history: History) -> list[str]:
    """Why the workers that have had the run since it last moved could not carry it on."""
    reasons: list[str] = []
    for entry in reversed(history.entries):
        if not isinstance(entry, entries.HeldUp):
            break
        reasons.insert(0, entry.why)
    return reasons


def final_result(history: History) -> Result[Any]:
    """A finished run's result. Its value is plain data if its classes are not at hand."""
    ended = history.calls[(0,)].ended
    assert ended is not None
    try:
        value = history.unpacker.value(ended.result.value)
    except Unreadable:
        value = history.unpacker.plain(ended.result.value)
    result = history.unpacker.result(ended.result, value)
    result.call.kwargs = history.arguments(history.calls[(0,)])
    return result


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
