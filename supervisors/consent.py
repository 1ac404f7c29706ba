"""The points at which a person's word is needed: approvals and questions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from actors.result import Halt
from actors.tools import Tool
from supervisors.people import people_of, rejection

if TYPE_CHECKING:
    from supervisors.invocation import Invocation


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
