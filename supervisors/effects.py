"""An effect happens once: when a person is asked about one, and what is on disk before it starts."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import anyio
import anyio.lowlevel
import msgspec

from actors.result import Halt, Ok, OutcomeUnknown
from actors.tools import Tool
from actors.values import BadValue
from supervisors.identity import likeness
from supervisors.journal.entries import Effect
from supervisors.people import item_id, rejection
from supervisors.places import Place

if TYPE_CHECKING:
    from supervisors.invocation import Invocation

RUN_IT = object()
REPEAT = "-d"  # in the id of the item that asks whether a call repeats an effect

# Clients name their errors alike, and none of their libraries need be loaded to tell.
_NO_REPLY = (
    *("Timeout", "DeadlineExceeded", "ConnectionResetError", "ConnectionAbortedError", "Disconnected"),
    *("IncompleteRead", "ReadError", "ProtocolError"),
)
_NEVER_SENT = "ConnectTimeout", "ConnectionTimeout", "PoolTimeout", "LocalProtocolError"


def leaves_doubt(error: BaseException) -> bool:
    """Whether an effect that raised this may have happened all the same, as when no reply came in time."""
    chain = [error]
    for each in chain:
        inner = (
            (*each.exceptions, each.__cause__) if isinstance(each, BaseExceptionGroup) else [each.__cause__]
        )
        chain += (
            cause for cause in (*inner, *each.args) if isinstance(cause, Exception) and cause not in chain
        )
    if any(isinstance(each, OutcomeUnknown) for each in chain):
        return True
    names = " ".join(cls.__name__ for each in chain for cls in type(each).__mro__)
    return any(word in names for word in _NO_REPLY) and not any(word in names for word in _NEVER_SENT)


async def against_repeating(node: Invocation, tool: Tool[..., Any]) -> tuple[Any, Place | None]:
    """`RUN_IT` or the result that a person says it had; and an earlier effect that their word settles."""
    place, run = node.place, node.run
    if place is None and not node.for_a_model():
        return RUN_IT, None
    node.likeness = likeness(tool.name, node.arguments, None)
    if place is not None:
        place.likeness = node.likeness
        if place.remote_task is not None and not place.succeeded:  # the agent can tell what became of it
            place.in_doubt = False
            run.unknown_outcomes.pop(node.likeness, None)
            return RUN_IT, None
        if place.in_doubt or place.succeeded:
            return await _ask_about_its_own(node, tool, place), None
    if node.likeness in run.unknown_outcomes and node.for_a_model():
        problem = f"{tool.name!r} was called with these arguments before, and its outcome is unknown."
        outcome = await _ask_about_a_repeat(node, tool, problem, "Find out whether it happened")
        return outcome, run.unknown_outcomes.pop(node.likeness, None)
    if place is None:
        return RUN_IT, None
    earlier = await _displaced(node, place, tool.name) or run.skipped.get(node.likeness)
    if earlier is None and not place.questioned:
        return RUN_IT, None
    problem = (
        f"{earlier.tool if earlier else tool.name!r} already had an effect here that is not being asked for "
        "again, so this could be the same effect twice."
    )
    fix = "Make ids and times in a tool, whose result is recorded"
    outcome = await _ask_about_a_repeat(node, tool, problem, fix)
    # An approval says only that this call is new. The earlier effect may still come back in another.
    if outcome is RUN_IT or earlier is None:
        return outcome, None
    earlier.settle()
    run.skipped.pop(node.likeness, None)
    return outcome, earlier


async def _displaced(node: Invocation, place: Place, tool: str) -> Place | None:
    """The skill's other tasks may still be going through their recorded calls, so it lets them."""
    submitted = -1
    while found := place.displaced(tool, any_tool=node.run.resumed):
        if submitted == (submitted := node.run.located):
            break
        for _ in range(5):
            await anyio.lowlevel.checkpoint()
    return found


async def _ask_about_its_own(node: Invocation, tool: Tool[..., Any], place: Place) -> Any:
    cause = "its recorded result no longer fits the code" if place.succeeded else "its outcome is unknown"
    question = f"{tool.name!r} had started, but {cause}. Did it happen?"
    outcome = await _settle(node, tool, _own_suffix(place), question)
    place.in_doubt = False
    node.run.unknown_outcomes.pop(node.likeness, None)
    return outcome


async def _ask_about_a_repeat(node: Invocation, tool: Tool[..., Any], problem: str, fix: str) -> Any:
    if node.run.people is None:
        raise Halt("failed", f"{problem}\n{fix}, or mark this tool idempotent=True.")
    return await _settle(node, tool, REPEAT, f"{problem} Has it happened already?")


async def announce(node: Invocation, tool: Tool[..., Any], settles: Place | None) -> None:
    """The start of an effect is on disk before it happens, so that a crash can never hide one."""
    journal = node.run.journal
    assert journal is not None and node.place is not None
    if tool.has_effect:
        if node.run.leaving:
            await anyio.sleep_forever()
        node.run.effects.add(node)
        node.on_end(_effect_ended)
        node.place.effects_begun += 1
        journal.add(Effect(node.id, settles.number if settles else None))
    # So is a write to a source, or it could be read back as a fact after a loss of power.
    await journal.written(sync=tool.has_effect or bool(tool.source))
    if journal.sealed:
        raise Halt("failed", "The run could not be recorded, so this tool did not run.")


def _effect_ended(node: Invocation) -> None:
    run = node.run
    if run.journal and run.journal.failure and node.place and isinstance(node.result, Ok):
        run.unrecorded[item_id(node, _own_suffix(node.place))] = node.result.value
    run.effect_recorded(node)


def _own_suffix(place: Place) -> str:
    return f"-e{place.effects_begun}"


async def _settle(node: Invocation, tool: Tool[..., Any], suffix: str, question: str) -> Any:
    assert node.run.people is not None
    choices, problem = " Answer with its result if so, approve to run it, or reject to fail the call.", ""
    for number in itertools.count():
        decision = await node.run.people.ask(
            node, "effect", suffix + f"-{number}" * (number > 0), question + problem + choices
        )
        if decision.action == "approve":
            return RUN_IT
        if decision.action != "answer":
            break
        try:
            return _result_from(decision.text, tool)
        except BadValue as error:
            problem = f" The last answer did not fit. {error}"
    raise rejection(node, decision)


def _result_from(text: str, tool: Tool[..., Any]) -> Any:
    """JSON if that fits the tool's return type, and otherwise the text itself."""
    if tool.signature.hints.get("return") is type(None):
        return None
    try:
        return tool.signature.returned(msgspec.json.decode(text), [])
    except ValueError:
        return tool.signature.returned(text, [])
