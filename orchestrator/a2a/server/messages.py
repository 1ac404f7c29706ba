"""What a caller's message asks for: a skill to run, or decisions on what waits."""

import time
from collections.abc import Collection
from typing import Any, Literal

import msgspec
from a2a.types import Message, Task
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import MessageToDict
from msgspec import Struct

from actors.values.options import suggestion
from orchestrator.a2a import wire
from orchestrator.a2a.server.jobs import Forbidden
from orchestrator.runs.stored import takes
from supervisors.journal.history import History
from supervisors.store import Decision

_ASK = 'Send a data part {"skill": NAME, "input": {...}}'
_DECIDE = 'Send a data part {"id": ID, "action": "approve", "reject" or "answer", "text": TEXT}'


class SkillChoice(Struct, forbid_unknown_fields=True):
    skill: str
    input: dict[str, Any] = {}


class _Word(Struct, forbid_unknown_fields=True):
    id: str
    action: Literal["approve", "reject", "answer"]
    text: str = ""


def choice_in(message: Message, skills: Collection[str], has_model: bool) -> tuple[str, SkillChoice | None]:
    """The plain text, and the skill. With no skill, the text is for the main agent."""
    text, choices = _read(message, SkillChoice, _ASK)
    if len(choices) > 1:
        raise InvalidParamsError("One task runs one skill. Send a message for each.")
    if choices and (name := choices[0].skill) not in skills:
        raise InvalidParamsError(f"There is no skill {name[:200]!r}.{suggestion(name[:200], skills)}")
    if not choices and not (text.strip() and has_model):
        why = "The message is empty" if has_model else "This server has no model for plain text"
        raise InvalidParamsError(f"{why}. {_ASK}, with a skill from the Agent Card.")
    return text, choices[0] if choices else None


def decisions_in(
    message: Message, task: Task, history: History, by: str, is_owner: bool, is_approver: bool
) -> list[Decision]:
    # Not `history.pending`, which is empty if another server took the run up and let go of it again.
    pending = {
        item.id: item
        for item in history.asked.values()
        if not (history.finished or item.id in history.decisions or history.calls[item.call].ended)
    }
    text, words = _read(message, _Word, _DECIDE)
    if not words:
        # The status text shows the first question, so that is the one which plain text answers.
        shown = MessageToDict(task.status.message.metadata).get("question")
        if shown in pending:
            words = [_Word(shown, "answer", text)]
        elif pending:
            raise InvalidParamsError(f"No question waits for this text. {_DECIDE}.")
    if len({word.id for word in words}) < len(words):
        raise InvalidParamsError("The message decides one item twice. Give each id once.")
    for word in words:
        if (item := pending.get(word.id)) is None:
            raise InvalidParamsError(f"No item {word.id[:200]!r} waits. Take an id from the task's status.")
        if item.kind == "question" and not is_owner:
            raise Forbidden("Only the task's owner may answer its questions.")
        if item.kind != "question" and not is_approver:
            raise Forbidden("Only an approver may decide this. Share the task with one, or cancel it.")
        if word.action not in takes(item.kind):
            raise InvalidParamsError(f"The {item.kind} {item.id} does not take {word.action}.")
    return [Decision(word.id, word.action, word.text, by, time.time()) for word in words]


def _read(message: Message, shape: Any, hint: str) -> tuple[str, list[Any]]:
    """A message's plain text, and its JSON parts in that shape."""
    texts, values = [], []
    for part in message.parts:
        kind = part.WhichOneof("content")
        if kind not in ("text", "data"):
            raise ContentTypeNotSupportedError("This agent takes text and data parts, and no files.")
        if kind == "text" and part.media_type != "application/json":
            texts.append(part.text)
            continue
        try:
            values.append(msgspec.convert(wire.value_of([MessageToDict(part)]), shape))
        except (ValueError, RecursionError) as error:
            raise InvalidParamsError(f"{str(error)[:300]}. {hint}.") from None
    return "\n".join(texts), values
