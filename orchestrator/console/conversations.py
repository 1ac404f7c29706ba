"""Reading conversations. An owner gets what they said and were told, and an operator gets everything."""

from collections.abc import Iterator
from typing import Any

from actors.agent.loop import BE_BRIEF
from actors.agent.prompt import users_words
from actors.model.messages import AssistantMessage, Message, ToolMessage
from orchestrator.console.access import Refused, Viewer
from orchestrator.report.values import text
from orchestrator.runs.conversations import StoredConversations
from supervisors.execution.model_session import LAST_TURN

_OF_CONTEXTS = "a2a:", "a2a-sha256:"  # the others are between a skill and its agents


async def listing(stored: StoredConversations, viewer: Viewer, owner: str | None) -> list[dict[str, Any]]:
    return [
        {
            "id": each.id,
            "owner": owner,
            "title": text(each.title, 200),
            "status": each.status,
            "created": each.created,
            "updated": each.updated,
        }
        for each in await stored.list(owner=owner)
        if _may_read(viewer, each.id)
    ]


async def transcript(
    stored: StoredConversations, viewer: Viewer, owner: str | None, id: str
) -> list[dict[str, Any]]:
    try:
        messages = await stored.get(id, owner=owner) if _may_read(viewer, id) else ()
    except ValueError:  # no conversation can have this id
        messages = ()
    if not messages:
        raise Refused(404, "There is no such conversation, or its first turn has not ended.")
    return [row for each in messages for row in _rows(each) if viewer.operator or _was_exchanged(row)]


def _may_read(viewer: Viewer, id: str) -> bool:
    return viewer.operator or id.startswith(_OF_CONTEXTS)


def _was_exchanged(row: dict[str, Any]) -> bool:
    return row["role"] in ("user", "assistant") and not row["calls"]


def _rows(message: Message) -> Iterator[dict[str, Any]]:
    """The runtime writes in the user's place too, and its words must not pass for a person's."""
    if isinstance(message, AssistantMessage):
        calls = [{"name": text(c.name, 200), "arguments": text(c.arguments)} for c in message.tool_calls]
        is_stand_in = message.text.startswith(("[This turn ", "[That turn "))
        yield _row("runtime" if is_stand_in else "assistant", message.text, calls=calls)
        return
    files = [text(file.name or file.media_type, 200) for file in message.files]
    if isinstance(message, ToolMessage):
        yield _row("tool", message.text, name=text(message.name, 200), files=files)
        return
    if own := "" if message.text in (BE_BRIEF, LAST_TURN.text) else users_words(message.text):
        yield _row("user", own, files=files)
    if rest := message.text.removeprefix(own).strip():
        yield _row("runtime", rest, files=[] if own else files)


def _row(role: str, said: str, **more: Any) -> dict[str, Any]:
    return {"role": role, "text": text(said), "name": None, "calls": [], "files": []} | more
