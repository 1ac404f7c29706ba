"""What a caller's message asks for: a skill to run, or decisions on what waits."""

import time
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from a2a.types import Message, Task
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import MessageToDict
from msgspec import Struct

from actors.definitions.skill import Skill
from actors.values.file import File, media_type_of
from actors.values.options import suggestion
from orchestrator.a2a.parts import JSON, Attached, value_of
from orchestrator.a2a.server.file_parameters import with_files
from orchestrator.a2a.server.jobs import Forbidden
from orchestrator.runs.edits import BadEdit, checked_edit
from orchestrator.runs.stored import takes
from supervisors.journal.history import History
from supervisors.policy.authority import Authority
from supervisors.store import Decision

_ASK = 'Send a data part {"skill": NAME, "input": {...}}'
_DECIDE = 'Send a data part {"id": ID, "action": "approve", "reject" or "answer", "text": TEXT}'


class SkillChoice(Struct, forbid_unknown_fields=True):
    skill: str
    input: dict[str, Any] = {}


class Asked(Struct):
    """With no skill, the text and the arguments are for the main agent."""

    text: str
    skill: str | None
    arguments: dict[str, Any]


class _Word(Struct, forbid_unknown_fields=True):
    id: str
    action: Literal["approve", "reject", "answer"]
    text: str = ""
    arguments: dict[str, Any] | None = None


def asked_in(message: Message, skills: Mapping[str, Skill[..., Any]], has_model: bool) -> Asked:
    text, choices, files = _read(message, SkillChoice, _ASK)
    if len(choices) > 1:
        raise InvalidParamsError("One task runs one skill. Send a message for each.")
    if choices:
        if (name := choices[0].skill) not in skills:
            raise InvalidParamsError(f"There is no skill {name[:200]!r}.{suggestion(name[:200], skills)}")
        attached = Attached(files)
        given = {key: attached.placed_in(each) if files else each for key, each in choices[0].input.items()}
        # One file that is sent twice counts twice, as when both sides of a comparison are alike.
        unplaced = (file for file in files if file in attached.unplaced)
        return Asked(text, name, with_files(skills[name], given, unplaced))
    if files and not (text.strip() and has_model):
        also = "text that says what to do" if has_model else "a skill that takes it"
        raise ContentTypeNotSupportedError(f"A file needs {also}. {_ASK}, with a skill from the Agent Card.")
    if not (text.strip() and has_model):
        why = "The message is empty" if has_model else "This server has no model for plain text"
        raise InvalidParamsError(f"{why}. {_ASK}, with a skill from the Agent Card.")
    return Asked(text, None, {"input": files} if files else {})


def decisions_in(
    message: Message,
    task: Task,
    history: History,
    authority: Authority,
    by: str,
    is_owner: bool,
    is_approver: bool,
) -> list[Decision]:
    # Not `history.pending`, which is empty if another server took the run up and let go of it again.
    pending = {
        item.id: item
        for item in history.asked.values()
        if not (history.finished or item.id in history.decisions or history.calls[item.call].ended)
    }
    text, words, files = _read(message, _Word, _DECIDE)
    if files:
        raise ContentTypeNotSupportedError("Only a task's first message can have files. Answer in text.")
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
        if word.arguments and word.action != "approve":
            raise InvalidParamsError(f"Only approve takes arguments, not {word.action}.")
        try:
            word.arguments = (
                checked_edit(history, item, word.arguments, authority) if word.arguments else None
            )
        except BadEdit as error:
            raise InvalidParamsError(str(error)[:1000]) from None
    return [Decision(word.id, word.action, word.text, by, time.time(), word.arguments) for word in words]


def _read(message: Message, shape: Any, hint: str) -> tuple[str, list[Any], list[File]]:
    """A message's plain text, its JSON parts in that shape, and its files."""
    texts, values, files = [], [], []
    for part in message.parts:
        kind = part.WhichOneof("content")
        if kind not in ("text", "data", "raw"):
            raise ContentTypeNotSupportedError("This agent fetches no URL. Send the file's bytes as `raw`.")
        try:
            if kind == "raw":
                files.append(File(part.raw, part.media_type or media_type_of(part.filename), part.filename))
            elif kind == "text" and part.media_type != JSON:
                texts.append(part.text)
            else:
                values.append(msgspec.convert(value_of([MessageToDict(part)]), shape))
        except (ValueError, RecursionError) as error:
            raise InvalidParamsError(str(error)[:300] + ("" if kind == "raw" else f". {hint}.")) from None
    return "\n".join(texts), values, files
