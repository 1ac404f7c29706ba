"""What messages from another run bring with them. They are plain data, so this goes by what they show."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from actors.agent.prompt import users_words
from actors.agent.toolbox import FINAL_ANSWER
from actors.definitions.tool import Tool
from actors.evidence.exposure import Heard
from actors.model.messages import AssistantMessage, Message, ToolMessage, UserMessage
from supervisors.influence.values import only_reads, text_in


def is_marked(history: Sequence[Message]) -> bool:
    return any(isinstance(each, AssistantMessage) and each.influenced for each in history)


def heard_in(history: Sequence[Message], directory: Mapping[str, object]) -> Iterator[Heard]:
    said = (users_words(each.text) for each in history if isinstance(each, UserMessage))
    yield Heard("user", "the user", "\n".join(said))
    results = "\n".join(each.text for each in history if isinstance(each, ToolMessage))
    is_untrusted = is_marked(history) or _ends_unread(history[-1])
    yield Heard("untrusted" if is_untrusted else "neutral", "the history", results)
    if written := "\n".join(_written(history, directory)):
        yield Heard("planted", "the history", written)


def _ends_unread(last: Message) -> bool:
    """Only a reply is marked, so nothing says where a result or an input came from if none followed it."""
    if isinstance(last, ToolMessage):
        return last.name != FINAL_ANSWER
    return isinstance(last, UserMessage) and (bool(last.files) or users_words(last.text) != last.text)


def _written(history: Sequence[Message], directory: Mapping[str, object]) -> Iterator[str]:
    """The arguments that an influenced model could choose freely. Its targets were checked at the time."""
    replies = (each for each in history if isinstance(each, AssistantMessage) and each.influenced)
    for call in (call for reply in replies for call in reply.tool_calls if call.name != FINAL_ANSWER):
        checked: Sequence[str] = ()
        if isinstance(tool := directory.get(call.name), Tool):
            if only_reads(tool) or tool.targets is None:
                continue
            checked = tool.targets
        with suppress(ValueError, RecursionError):  # a call with such arguments never ran
            if isinstance(arguments := json.loads(call.arguments), dict):
                yield text_in([value for name, value in arguments.items() if name not in checked])
