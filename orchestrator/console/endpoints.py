"""What the console's pages ask for. Each method is one endpoint, and checks the viewer's rights itself."""

import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, Any, Literal

import anyio
import msgspec
from msgspec import Meta, Struct

from orchestrator.console import conversations
from orchestrator.console.access import Refused, Viewer
from orchestrator.console.host import Host, Next, in_its_program, is_retriable
from orchestrator.console.inbox import item_for
from orchestrator.console.journals import Journal, Journals
from orchestrator.console.outline import outline
from orchestrator.report.values import text
from orchestrator.runs.conversations import StoredConversations
from orchestrator.runs.costs import Spend
from orchestrator.runs.edits import BadEdit
from orchestrator.runs.filters import run_query
from orchestrator.runs.stored import takes
from orchestrator.runs.text import one_line, past_tense
from orchestrator.workspace.changes import CHANGING_TOOLS
from supervisors.conversation.keeper import Keeper
from supervisors.journal.history import History
from supervisors.store import NotStored, Outage, RunInfo, RunStatus, StoreError

MOST_ITEMS = 100
_NO_RUN = "There is no such run, or it is not shared with you."
_CHECKED_LATER = "If your changes do not fit the call, you will be asked again."
_log = logging.getLogger("orchestrator.console")

Json = dict[str, Any]
Id = Annotated[str, Meta(max_length=2000)]
Time = Annotated[float, Meta(ge=0, le=1e11)]


class Asked(Struct, forbid_unknown_fields=True, kw_only=True):
    """A request's query or body."""


class AskedInbox(Asked):
    run: Id | None = None


class AskedOwner(Asked):
    owner: Id | None = None


class AskedConversation(AskedOwner, kw_only=True):
    id: Id


class AskedCosts(AskedOwner):
    skill: Id | None = None
    since: Time | None = None
    until: Time | None = None


class AskedRuns(AskedCosts):
    status: RunStatus | None = None
    search: Id | None = None
    limit: Annotated[int, Meta(ge=1, le=200)] = 50
    cursor: Id | None = None


class AskedRun(Asked):
    id: Id
    cursor: Id | None = None


class AskedChange(Asked):
    run: Id


class AskedDecision(AskedChange):
    id: Id
    action: Literal["approve", "reject", "answer"]
    text: str = ""
    arguments: Json = {}
    arguments_json: dict[str, str] = {}
    """Each value as JSON text, since a browser would round a long integer."""


class Endpoints:
    def __init__(self, host: Host) -> None:
        self.host, self._runs, self._journals = host, host.runs, Journals(host.runs)
        self._conversations = StoredConversations(host.runs, Keeper(host.runs.store))

    async def me(self, viewer: Viewer, asked: Asked) -> Json:
        rights = {"operator": viewer.operator, "approver": viewer.approver or viewer.operator}
        return {"name": viewer.name, "served": self.host.served} | rights

    async def inbox(self, viewer: Viewer, asked: AskedInbox) -> Json:
        items = await (self._all_items(viewer) if asked.run is None else self._items(viewer, asked.run))
        items.sort(key=lambda item: item["since"])
        return {"now": time.time(), "items": items[:MOST_ITEMS], "more": len(items) > MOST_ITEMS}

    async def _all_items(self, viewer: Viewer) -> list[Json]:
        # Shares are kept by task, so for an approver each waiting run is checked in turn.
        whose = run_query(owner=None if viewer.operator or viewer.approver else viewer.name)
        items: list[Json] = []
        for _, run_id in sorted(await self._runs.store.asking(whose)):
            if len(items) > MOST_ITEMS:
                break
            try:
                items += await self._items(viewer, run_id)
            except Outage:
                raise
            except (Refused, StoreError):  # one damaged run must not hide what waits in the others
                continue
        return items

    async def _items(self, viewer: Viewer, run_id: str) -> list[Json]:
        async with self._opened(viewer, run_id) as journal:
            history = journal.history
            waiting = [] if history.cancellation else history.all_waiting()[: MOST_ITEMS + 1]
            names = [history.calls[each.call].started.name for each in waiting]
            tools = {name: self.host.tool_named(history, name) for name in CHANGING_TOOLS if name in names}
            rows = map(partial(item_for, viewer, history), waiting, map(tools.get, names))
            return await anyio.to_thread.run_sync(lambda: list(rows))  # a diff reads its file

    async def runs(self, viewer: Viewer, asked: AskedRuns) -> Json:
        owner = viewer.listed_owner(asked.owner)
        try:
            if asked.cursor is not None:  # it is a run's id, so it must not tell whether another's exists
                await self._require_readable(viewer, asked.cursor)
            found = await self._runs.runs(
                status=asked.status,
                owner=owner,
                skill=asked.skill,
                since=asked.since,
                until=asked.until,
                search=asked.search,
                limit=asked.limit + 1,
                after=asked.cursor,
            )
        except (Refused, NotStored):
            raise Refused(404, "The list has changed since this page of it. Start from its top.") from None
        page = found[: asked.limit]
        cursor = page[-1].run_id if len(found) > len(page) else None
        return {"now": time.time(), "runs": list(map(_run_row, page)), "cursor": cursor}

    async def costs(self, viewer: Viewer, asked: AskedCosts) -> Json:
        costs = await self._runs.costs(
            owner=viewer.listed_owner(asked.owner), skill=asked.skill, since=asked.since, until=asked.until
        )
        return {
            "total": _cost_row(None, costs.total),
            "owner": [_cost_row(*each) for each in costs.by_owner.items()],
            "skill": [_cost_row(*each) for each in costs.by_skill.items()],
            "model": [_cost_row(*each) for each in costs.by_model.items()],
        }

    async def run(self, viewer: Viewer, asked: AskedRun) -> Json:
        async with self._opened(viewer, asked.id) as journal:
            history = journal.history
            report = await anyio.to_thread.run_sync(lambda: journal.feed.since(asked.cursor))
            actions = ["cancel"] if viewer.may_cancel(history) and not history.finished else []
            actions += ["retry"] if viewer.operator and self.host.can_retry(history) else []
            return {
                "run": _run_row(history.info),
                "finished": history.finished,
                "actions": actions,
                "next": _told(viewer, self.host.next_step(history)).next,
                "outline": not viewer.operator,
                "report": report if viewer.operator else outline(report),
                "cursor": report["cursor"],
            }

    async def conversations(self, viewer: Viewer, asked: AskedOwner) -> Json:
        owner = viewer.listed_owner(asked.owner)
        return {"conversations": await conversations.listing(self._conversations, viewer, owner)}

    async def conversation(self, viewer: Viewer, asked: AskedConversation) -> Json:
        owner = viewer.listed_owner(asked.owner)
        messages = await conversations.transcript(self._conversations, viewer, owner, asked.id)
        return {"id": asked.id, "owner": owner, "messages": messages}

    async def decide(self, viewer: Viewer, asked: AskedDecision) -> Next:
        history = await self._history(viewer, asked.run)
        _require_decidable(viewer, history, asked)
        try:
            await self.host.decide(history, asked.id, asked.action, asked.text, viewer.name, _edit(asked))
        except BadEdit as error:
            raise Refused(400, text(str(error), 1000)) from None
        except StoreError:  # the store takes only one decision, so someone may have been first
            _require_decidable(viewer, await self._history(viewer, asked.run), asked)
            raise
        _log.info("Run %r: decision=%s item=%r by=%r", asked.run, asked.action, asked.id, viewer.name)
        step = _told(viewer, await self.host.go_on(asked.run))
        is_unchecked = (asked.arguments or asked.arguments_json) and not (
            self.host.served and history.info.owner
        )
        if is_unchecked and not (await self._history(viewer, asked.run)).finished:
            return Next(step.goes_on, f"{_CHECKED_LATER} {step.next}")
        return step

    async def cancel(self, viewer: Viewer, asked: AskedChange) -> Next:
        history = await self._history(viewer, asked.run)
        if not viewer.may_cancel(history):
            raise Refused(403, "Only the task's owner or an operator may cancel it.")
        try:
            await self.host.cancel(asked.run, viewer.name)
        except StoreError:
            _require_unfinished(await self._history(viewer, asked.run))
            raise
        _log.info("Run %r: decision=cancel by=%r", asked.run, viewer.name)
        return Next(True, "The run is cancelled. Whatever it has under way stops within a second.")

    async def retry(self, viewer: Viewer, asked: AskedChange) -> Next:
        history = await self._history(viewer, asked.run)
        if not viewer.operator:
            raise Refused(403, "Only an operator may retry a run. Send a new task instead.")
        if not is_retriable(history):
            raise Refused(409, "Only a run that has failed, timed out or reached a limit can be retried.")
        if not self.host.can_retry(history):
            return Next(False, in_its_program(history))
        _log.info("Run %r: retried by=%r", asked.run, viewer.name)
        return await self.host.retry(asked.run)

    async def _may_read(self, viewer: Viewer, info: RunInfo) -> bool:
        return viewer.operator or info.owner == viewer.name or await self.host.has_task(viewer, info.run_id)

    async def _require_readable(self, viewer: Viewer, run_id: str) -> None:
        """Another's run and a missing one get the same answer, before any of the journal is read."""
        try:
            if run_id.isprintable() and await self._may_read(viewer, await self._runs.store.info(run_id)):
                return
        except StoreError as error:
            if isinstance(error, Outage) or (viewer.operator and not isinstance(error, NotStored)):
                raise
        raise Refused(404, _NO_RUN)

    @asynccontextmanager
    async def _opened(self, viewer: Viewer, run_id: str) -> AsyncIterator[Journal]:
        await self._require_readable(viewer, run_id)
        async with self._journals.current(run_id) as journal:
            yield journal

    async def _history(self, viewer: Viewer, run_id: str) -> History:
        async with self._opened(viewer, run_id) as journal:
            return journal.history


def _require_decidable(viewer: Viewer, history: History, asked: AskedDecision) -> None:
    if made := history.decisions.get(asked.id):
        raise Refused(409, f"{one_line(made.by)} has already {past_tense(made)} this.")
    _require_unfinished(history)
    if (item := history.waiting(asked.id)) is None:
        raise Refused(409, "This does not wait for a decision any more.")
    if not viewer.may_decide(history, item.kind):
        who = "the task's owner" if item.kind == "question" else "an approver"
        raise Refused(403, f"Only {who} may decide this.")
    if asked.action not in (fitting := takes(item.kind)):
        raise Refused(400, f"This {item.kind} takes {' or '.join(fitting)}, not {asked.action}.")
    if (asked.arguments or asked.arguments_json) and asked.action != "approve":
        raise Refused(400, f"Only approve takes arguments, not {asked.action}.")


def _require_unfinished(history: History) -> None:
    if history.finished:
        raise Refused(409, f"The run has already ended as {history.info.status}.")


def _edit(asked: AskedDecision) -> Mapping[str, Any]:
    changes = dict(asked.arguments)
    for name, typed in asked.arguments_json.items():
        try:
            changes[name] = msgspec.json.decode(typed)
        except (ValueError, RecursionError):
            raise BadEdit(f"{name} must be JSON, such as 50, true or a text in double quotes.") from None
    return changes


def _told(viewer: Viewer, step: Next) -> Next:
    """Why a run is stuck may quote the server's errors, which are for operators."""
    return step if step.goes_on or viewer.operator else Next(False, "An operator must carry this run on.")


def _run_row(info: RunInfo) -> Json:
    return {
        "id": info.run_id,
        "skill": text(info.name, 200),
        "goal": one_line(info.goal, 300),
        "status": info.status,
        "owner": info.owner,
        "created": info.created,
        "updated": info.updated,
        "tokens": info.tokens,
        "cost": info.cost,
    }


def _cost_row(name: str | None, spend: Spend) -> Json:
    """A cost is None if none of it has a price. `unpriced` counts the tokens that it leaves out."""
    cost = None if spend.unpriced and not spend.cost else spend.cost
    return {
        "name": name,
        "runs": spend.runs,
        "tokens": spend.tokens,
        "cost": cost,
        "unpriced": spend.unpriced,
    }
