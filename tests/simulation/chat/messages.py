"""Messages as plain data, for the model and the oracle.

Each starts with a tag: U3 is the user's message of turn 3, and A3_0 is the first reply to it. The id of a
tool call, such as c3.7, has its turn and its wish's key.
"""

import re
from typing import NamedTuple

TAG = re.compile(r"\b(?:U\d+|A\d+_\d+)\b")
_ROLES = {"UserMessage": "user", "AssistantMessage": "assistant", "ToolMessage": "tool"}


class Message(NamedTuple):
    role: str
    text: str
    calls: tuple = ()  # each with its id, name and arguments
    answers: str = ""  # the id of a call
    is_error: bool = False


def plain(messages):
    return [
        Message("tool", each.text, (), each.call_id, each.is_error)
        if (role := _ROLES[type(each).__name__]) == "tool"
        else Message(
            role, each.text, tuple((c.id, c.name, c.arguments) for c in getattr(each, "tool_calls", ()))
        )
        for each in messages
    ]


def step_of(turn, shown):
    """Which of its replies the turn is at. Compaction always leaves the last one."""
    last = next((each for each in reversed(shown) if each.role != "tool"), None)
    found = last and last.role == "assistant" and re.match(rf"A{turn.n}_(\d+)", last.text)
    return int(found[1]) + 1 if found else 0


def flaw_in(messages, last=("user", "tool")):
    """Why a strict provider would reject them, or ""."""
    unanswered = []
    for each in messages:
        if each.role == "tool" and unanswered[:1] != [each.answers]:
            return f"The result of {each.answers} does not follow its call."
        if each.role != "tool" and unanswered:
            return f"The call {unanswered[0]} has no result."
        if not (each.text.strip() or each.calls):
            return "A message is empty."
        unanswered = unanswered[1:] if each.role == "tool" else [call[0] for call in each.calls]
    if unanswered:
        return f"The call {unanswered[0]} has no result."
    if messages and (messages[0].role != "user" or messages[-1].role not in last):
        return f"They start with the {messages[0].role} and end with the {messages[-1].role}."
    return ""
