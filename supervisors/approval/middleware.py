"""The points at which a person's word is needed: approvals and questions."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from actors.calls.result import Halt
from actors.definitions.mini_agent import AgentSpec
from actors.definitions.tool import Tool
from supervisors.approval.pending_inputs import PendingInputs, rejection, required
from supervisors.middleware import CallInfo, Middleware, Proceed, invocation_of
from supervisors.tree.invocation import Invocation


def _ask_user(question: str) -> str:
    """Ask the user one question, with any choices in its text, and wait for the answer.

    Ask only what you cannot find out or sensibly decide. Instructions may call this tool AskUserQuestion.
    """
    raise NotImplementedError


ASK_USER = Tool[..., str](_ask_user, name="ask_user", read_only=True, source="person")
"""`ctx.ask_user` is a call like any other, but every skill may make it, and a person does the work."""
ASK_USER.open_to_all = True


class EarlierApprovals(Protocol):
    """What the record says of a call that was put to a person before a resume."""

    def was_held(self, node: Invocation) -> bool: ...

    def approval_version(self, node: Invocation) -> int:
        """Which of the sets of default arguments that it has been held with is today's, counted from 0."""


class Approval(Middleware):
    """Holds a call that the policy names. Once it was held, that stands even if the policy has changed."""

    def __init__(
        self,
        inputs: PendingInputs | None,
        earlier: EarlierApprovals,
        asked_anyway: Callable[[Invocation], Awaitable[bool]],
    ) -> None:
        """A person who is `asked_anyway` whether a call may run need not be asked twice."""
        self._inputs, self._earlier, self._asked_anyway = inputs, earlier, asked_anyway

    async def around_call(self, call: CallInfo, proceed: Proceed) -> Any:
        node = invocation_of(call)
        exempt = node.target is ASK_USER or isinstance(node.target, AgentSpec)
        reason = node.target.reason_to_hold(node.arguments) if isinstance(node.target, Tool) else None
        if not exempt and (
            reason
            or self._earlier.was_held(node)
            or (node.run.authority.policy.holds(call.name) and not await self._asked_anyway(node))
        ):
            await self._approval(node, call.name, reason)
        return await proceed()

    async def _approval(self, node: Invocation, name: str, reason: str | None) -> None:
        need = f"{reason} So it waits for approval" if reason else f"The policy holds {name!r} for approval"
        inputs = required(self._inputs, need)
        # An approval is for the defaults too, so one that has changed makes it another item.
        version = self._earlier.approval_version(node)
        suffix = f"-v{version + 1}" if version else ""
        question = f"{reason or ''} May {name!r} run with these arguments?".lstrip()
        decision = await inputs.ask(node, "approval", suffix, question)
        if decision.action != "approve":
            raise rejection(node, decision)
        if glob := node.run.authority.policy.denial(name):
            raise Halt("refused", f"It was approved, but the policy now denies it: {glob!r}.", "denied")


async def answer_to(
    inputs: PendingInputs | None, node: Invocation, need: str, name: str, question: str
) -> str:
    """A person's answer. `name` tells the question from others of the same call."""
    decision = await required(inputs, need).ask(node, "question", f"-q{name}", question)
    if decision.action != "answer":
        raise rejection(node, decision)
    return decision.text
