"""What can be done with stored conversations, apart from continuing them."""

from collections.abc import Sequence
from contextlib import suppress

from actors.calls.result import Pending
from actors.definitions.mini_agent import require_conversation
from actors.model.messages import Message
from actors.values.keywords import checks_keywords
from actors.values.options import require_type
from orchestrator.runs.stored import StoredRuns
from supervisors.conversation import notes, reading
from supervisors.conversation.keeper import Keeper
from supervisors.store import UNFINISHED, ConversationInfo, NotStored, RunActive, RunInfo, RunStatus, Store


@checks_keywords("app.conversations")
class StoredConversations:
    """The conversations in an app's store, as `app.conversations` gives them.

    Under `serve` each owner has ids of their own, so name the `owner` to reach those.
    """

    def __init__(self, runs: StoredRuns, keeper: Keeper) -> None:
        self._runs, self._keeper = runs, keeper

    async def get(self, id: str, *, owner: str | None = None) -> tuple[Message, ...]:
        """Its messages, as the next turn will see them. One that has not begun has none."""
        key = _key(id, owner)
        async with self._runs.opened() as store:
            try:
                log = await reading.as_it_stands(store, key)
            except NotStored:
                return ()
        return (*log.messages, *(message for _, messages in notes.news(log) for message in messages))

    async def unfinished(self, id: str, *, owner: str | None = None) -> dict[str, Sequence[Pending]]:
        """What waits for a person, by the run id of each turn that has not ended, oldest first.

        A run with nothing pending is under way, or only needs `app.resume`.
        """
        key = _key(id, owner)
        found: dict[str, Sequence[Pending]] = {}
        async with self._runs.opened() as store:
            try:
                log = await reading.as_it_stands(store, key)
            except NotStored:
                return {}
            for turn in (turn for turn in log.unsettled if turn.status in UNFINISHED):
                with suppress(NotStored):  # it was pruned
                    if not (history := await self._runs.history(turn.opened.run_id)).finished:
                        found[turn.opened.run_id] = history.pending
        return found

    async def list(self, *, owner: str | None = None) -> Sequence[ConversationInfo]:
        """The most recently active first."""
        require_type("owner=", owner, str)
        group = reading.group_for(owner)
        async with self._runs.opened() as store:
            logs = sorted(await store.runs(group), key=lambda log: -log.updated)
            statuses = [await _status_of(store, log) for log in logs]
        return [
            ConversationInfo(log.run_id.removeprefix(group), log.goal, status, log.created, log.updated)
            for log, status in zip(logs, statuses, strict=True)
        ]

    async def delete(self, id: str, *, owner: str | None = None) -> bool:
        """Remove it, and say whether there was one. Raises `RunActive` while a turn is running.

        The runs of its turns stay until `app.runs.prune` removes them.
        """
        key = _key(id, owner)
        async with self._runs.opened() as store:
            try:
                await store.delete(key)
            except NotStored:
                return False
            except RunActive:
                raise RunActive(
                    f"A turn of the conversation {id!r} is running. Wait for it, or cancel its run."
                ) from None
        self._keeper.logs.pop(key, None)
        return True


async def _status_of(store: Store, log: RunInfo) -> RunStatus:
    """A turn that was put away may have been cancelled since."""
    if log.status in UNFINISHED and not log.active:
        with suppress(NotStored, StopIteration):
            return next(reversed((await reading.as_it_stands(store, log.run_id)).turns.values())).status
    return log.status


def _key(id: str, owner: str | None) -> str:
    require_conversation("A conversation's id", id)
    require_type("owner=", owner, str)
    return reading.group_for(owner) + id
