"""What models and people are told of a turn that did not simply end with its answer."""

import time
from collections.abc import Iterable, Iterator

from actors.agent.prompt import UPDATE, quoted
from actors.model.messages import AssistantMessage, Message, ToolMessage, UserMessage
from supervisors.conversation.entries import Acted, Waits
from supervisors.conversation.log import Log, TurnState
from supervisors.store import UNFINISHED

_STANDING = {
    "ok": "has finished",
    "running": "is under way",
    "needs_input": "waits for a person",
    "interrupted": "was interrupted, and may be resumed",
    "cancelled": "was cancelled",
    "timed_out": "ran out of time",
    "refused": "was stopped by a limit or a rule",
}
_OUTCOMES = {
    "done": "done, so do not repeat it",
    "started": "started, and may or may not have happened",
    "failed": "ended in an error",
}
_LISTED = 50


def news(log: Log) -> Iterator[tuple[TurnState, list[Message]]]:
    """The messages that bring a conversation up to date. The turn that spoke last is closed first."""
    for turn in sorted(
        filter(log.has_news, log.unsettled), key=lambda turn: (turn.told is not None, not turn.said)
    ):
        yield turn, _closing(turn, log.messages) if turn.told is None else _update(turn)


def _closing(turn: TurnState, messages: list[Message]) -> list[Message]:
    """Providers want a result for each tool call, and some want the model to have the last word."""
    last = messages[-1] if turn.said else None
    added: list[Message] = [] if turn.said else [UserMessage(turn.opened.asked)]
    if isinstance(last, AssistantMessage) and not last.tool_calls:
        return []
    for call in last.tool_calls if isinstance(last, AssistantMessage) else ():
        lines = _lines(step for step in _steps(turn) if step.under == call.id) or ["It has had no effect."]
        text = "\n".join([f"This call has given no result, and its turn {_standing(turn)}.", *lines])
        added.append(ToolMessage(call.id, call.name, text))
    return [*added, AssistantMessage(f"{turn.answer}\n\n[This turn {_standing(turn)}.]".lstrip())]


def _update(turn: TurnState) -> list[Message]:
    if turn.has_answered and turn.status in (*UNFINISHED, "ok"):
        return []
    heading = f"{UPDATE}: the earlier turn {quoted(turn.opened.asked[:200])} {_standing(turn)}."
    reply = turn.answer or f"[That turn {_standing(turn)}.]"
    return [UserMessage("\n".join([heading, *_lines(_steps(turn))])), AssistantMessage(reply)]


def _standing(turn: TurnState) -> str:
    return _STANDING.get(turn.status, "failed")


def _steps(turn: TurnState) -> list[Acted | Waits]:
    return [*turn.waits.values(), *turn.untold.values()]


def _lines(steps: Iterable[Acted | Waits]) -> list[str]:
    lines = list(map(_line, steps))
    return [*lines[:_LISTED], f"And {len(lines) - _LISTED:,} more."] if lines[_LISTED:] else lines


def _line(step: Acted | Waits) -> str:
    details = {"arguments": step.arguments}
    if isinstance(step, Waits):
        label = f"WAITING for a person, so do not ask again for {quoted(step.name)}"
        details["question"] = step.question
    else:
        label = f"EFFECT of {quoted(step.name)}, {_OUTCOMES[step.state]}"
        details["result"] = step.result
    return f"{label}: {quoted({name: text for name, text in details.items() if text})}"


def about_twin(log: Log, turn: TurnState, twin: Acted | Waits) -> str:
    """For the person who must say whether an effect is to happen again."""
    if isinstance(twin, Waits):
        state = f"still holds it for a person, as item {twin.item}"
    elif twin.state == "done":
        state = "has made it" + (f", with the result {twin.result}" if twin.result else "")
    else:
        state = "started it, with an unknown outcome"
    when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(turn.opened.time))
    call, asked = f"{twin.name}({twin.arguments})", turn.opened.asked[:200]
    return (
        f"Another turn of the conversation {log.name!r} has the same call, {call}, and {state}. "
        f"That turn ({asked!r}, {when}, run {turn.opened.run_id}) {_standing(turn)}."
    )
