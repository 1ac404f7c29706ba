"""The points at which a person's word is needed: approvals, questions, and effects that might repeat."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import anyio.lowlevel
import msgspec

from actors.result import Halt
from actors.tools import Tool
from actors.values import BadValue
from supervisors.people import people_of, rejection

if TYPE_CHECKING:
    from supervisors.invocation import Invocation

RUN_IT = object()


def _ask_user(question: str) -> str:
    raise NotImplementedError


ASK_USER = Tool[..., str](_ask_user, name="ask_user", read_only=True, source="person")
"""`ctx.ask_user` is a call like any other, but every skill may make it, and a person does the work."""


async def approval(node: Invocation) -> None:
    name = node.call.name
    people = people_of(node, f"The policy holds {name!r} for approval")
    # An approval is for the defaults too, so one that has changed makes it another item.
    defaults, earlier = people.packed_defaults(node), node.place.held if node.place else ()
    version = earlier.index(defaults) if defaults in earlier else len(earlier)
    suffix = f"-v{version + 1}" if version else ""
    decision = await people.ask(node, "approval", suffix, f"May {name!r} run with these arguments?")
    if decision.action != "approve":
        raise rejection(node, decision)
    if glob := node.run.authority.policy.denial(name):
        raise Halt("refused", f"It was approved, but the policy now denies it: {glob!r}.", "denied")


async def answer(node: Invocation) -> str:
    people = people_of(node, "ctx.ask_user waits for a person")
    decision = await people.ask(node, "question", "-q", node.arguments["question"])
    if decision.action != "answer":
        raise rejection(node, decision)
    return decision.text


async def against_repeating(node: Invocation, tool: Tool[..., Any]) -> Any:
    """`RUN_IT`, or the result that a person says the effect had."""
    place, run = node.place, node.run
    assert place is not None
    if place.in_doubt or place.succeeded:
        cause = (
            "its recorded result no longer fits the code" if place.succeeded else "its end was not recorded"
        )
        question = f"{tool.name!r} had started, but {cause}. Did it happen?"
        outcome = await _settle(node, tool, f"-e{place.effects_begun}", question)
        place.in_doubt = False
        return outcome
    # After a resume the code may have changed, so any other effect counts, not just the same tool's.
    wanted = None if run.resumed else tool.name
    asked = -1
    # The skill's other tasks may still be going through their recorded calls.
    while (found := place.displaced(wanted)) and asked < (asked := sum(found[0].asked.values())):
        for _ in range(5):
            await anyio.lowlevel.checkpoint()
    if not (found := place.displaced(tool.name) or place.displaced(wanted)):
        return RUN_IT
    problem = (
        f"{found[1]!r} already had an effect here that is not being asked for again, "
        "so this could be the same effect twice."
    )
    if run.people is None:
        raise Halt(
            "failed",
            f"{problem}\nMake ids and times in a tool, whose result is recorded, "
            "or mark this tool idempotent=True.",
        )
    outcome = await _settle(node, tool, "-d", f"{problem} Has it happened already?")
    if found[1] == tool.name:
        found[0].write_off(tool.name)
    else:
        found[0].excused += (found[1],)
    return outcome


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
