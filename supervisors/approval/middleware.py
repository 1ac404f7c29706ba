"""The points at which a person's word is needed: approvals and questions."""

import itertools
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from msgspec.structs import replace

from actors.calls.result import Halt
from actors.definitions.mini_agent import AgentSpec
from actors.definitions.tool import Tool
from actors.definitions.toolset import Toolset, ToolsetMember
from actors.values.copying import BadValue
from actors.values.masking import masked
from supervisors.approval.edits import edit, restore_edit
from supervisors.approval.pending_inputs import PendingInputs, item_id, rejection, required
from supervisors.influence.objection import Objection
from supervisors.influence.tracker import Influence
from supervisors.middleware import CallInfo, Middleware, Proceed, invocation_of
from supervisors.policy.conditions import Option, Verdict
from supervisors.policy.patterns import is_granted_by_pattern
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

    holds_effects: bool

    def reason_to_hold(self, node: Invocation) -> str | None:
        """With `holds_effects`, as in a fork: why this tool waits whatever the policy says."""

    def earlier_question(self, node: Invocation) -> str | None:
        """What a person was asked about this call, if it was held."""

    def approval_version(self, node: Invocation) -> int:
        """Which of the sets of default arguments that it has been held with is today's, counted from 0."""

    def question_of(self, item: str) -> str | None:
        """What was asked under this id, if anything was."""


class Approval(Middleware):
    """Holds a call that the policy names, or that untrusted text may have steered.

    Once it was held, that stands even if the policy has changed. A person who is `asked_anyway` whether a
    call may run need not be asked twice.
    """

    def __init__(
        self,
        inputs: PendingInputs | None,
        earlier: EarlierApprovals,
        influence: Influence,
        resolve: Callable[[Invocation], Awaitable[None]],
        asked_anyway: Callable[[Invocation], Awaitable[bool]],
    ) -> None:
        self._inputs, self._earlier, self._influence = inputs, earlier, influence
        self._resolve, self._asked_anyway = resolve, asked_anyway

    async def around_call(self, call: CallInfo, proceed: Proceed) -> Any:
        node = invocation_of(call)
        if node.target is not ASK_USER and not isinstance(node.target, AgentSpec):
            if node.record is not None and node.record.edit:
                await self._restore_edit(node)
            if self._earlier.holds_effects:
                await self._resolve(node)  # only its server knows whether a toolset's tool has an effect
            policy = node.run.authority.policy
            conditions = await self._conditions_met(node) if policy.conditions else []
            objection = await self._objection(node)
            is_held = objection is not None or bool(conditions) or policy.holds(call.name)
            if (
                _tools_reason(node)
                or self._earlier.reason_to_hold(node)
                or self._earlier.earlier_question(node)
                or (is_held and not await self._asked_anyway(node))
            ):
                await self._approval(node, call.name, objection, conditions)
        return await proceed()

    async def _restore_edit(self, node: Invocation) -> None:
        await self._resolve(node)
        try:
            restore_edit(node)
        except BadValue as error:
            why = f"A person's edit of its arguments no longer fits. {error}"
            raise Halt("refused", why, "invalid_arguments") from None

    async def _conditions_met(self, node: Invocation) -> list[Verdict]:
        """The conditions of `approve` that hold this call."""
        policy, name = node.run.authority.policy, node.target.name
        if isinstance(node.target, ToolsetMember | Toolset) and policy.conditions_on(name):
            await self._resolve(node)  # admission could not know its parameters, and so left `deny` untried
            if refusal := policy.refusal(name, node.target.signature, node.arguments):
                raise refusal.halt()
        return [each for each in _verdicts("approve", node) if each.applies]

    async def _objection(self, node: Invocation) -> Objection | None:
        if node.kind != "tool" or not self._influence.is_influenced(node):
            return None
        await self._resolve(node)  # only its server knows the arguments of a toolset's tool
        if node.run.authority.policy.may_be_steered(node.target.name):
            return None
        objection = self._influence.objection(node)
        exemptions = _verdicts("allow_steered", node) if objection else []
        if objection is None or any(each.applies for each in exemptions):
            return None
        unmet = [f"The policy exempts it only {each.explained()}" for each in exemptions]
        return replace(objection, details="\n".join([objection.details, *unmet]))

    async def _approval(
        self, node: Invocation, name: str, objection: Objection | None, conditions: list[Verdict]
    ) -> None:
        reason = " ".join(filter(None, (self._earlier.reason_to_hold(node), _tools_reason(node))))
        if self._inputs is None and reason:
            fix = 'pass Orchestrator(store="runs.db") or store=":memory:"'
            why = f"{name!r} waits for approval, which needs a store. {reason}\nTo be asked: {fix}"
            raise Halt("refused", why, "denied")
        if self._inputs is None and objection is not None:
            raise objection.refusal()
        need = f"The policy holds {name!r} for approval"
        if conditions:
            need += f" {conditions[0].explained(detailed=False)}\nSo the call waits for a person"
        inputs = required(self._inputs, need)
        # An approval is for the defaults too, so one that has changed makes it another item.
        version = self._earlier.approval_version(node)
        suffix = f"-v{version + 1}" if version else ""
        question = f"May {name!r} run with these arguments?"
        question += "".join(f"\nThe policy holds it {each.explained()}" for each in conditions)
        question += f"\n{objection}" if objection else ""
        if not (reason or conditions or objection):
            # What held it may be gone since, as when a person has approved its address for another call.
            question = self._earlier.earlier_question(node) or question
        await self._until_approved(inputs, node, suffix, f"{reason} {question}".lstrip())
        policy = node.run.authority.policy
        if glob := policy.denial(name):
            raise Halt("refused", f"It was approved, but the policy now denies it: {glob!r}.", "denied")
        if refusal := policy.refusal(name, node.target.signature, node.arguments):
            raise replace(refusal, reason=f"It was approved, but that is not enough. {refusal.reason}").halt()
        if conditions or node.record.edit:  # after a resume, the edited arguments may meet no condition
            inputs.approved.add(node)
            node.on_end(inputs.approved.discard)
        self._influence.approved(node)

    async def _until_approved(
        self, inputs: PendingInputs, node: Invocation, suffix: str, question: str
    ) -> None:
        """An edit that does not fit approves nothing, so the person is asked again, under a new id."""
        asking = question
        for number in itertools.count():
            # An edit that was turned down stays so, even if it would fit today.
            if recorded := self._earlier.question_of(item_id(node, f"{suffix}-{number + 1}")):
                asking = recorded
                continue
            decision = await inputs.ask(node, "approval", suffix + f"-{number}" * (number > 0), asking)
            if decision.action != "approve":
                self._influence.rejected(node, decision.text)
                raise rejection(node, decision)
            if not decision.arguments:
                return
            await self._resolve(node)
            try:
                return edit(node, decision.arguments)
            except BadValue as error:
                asking = f"{question}\nThe last edit did not fit. {masked(str(error))}"


def _tools_reason(node: Invocation) -> str | None:
    """Why the tool itself wants this call approved, whatever the policy says."""
    tool = node.target
    if not isinstance(tool, Tool) or (reason := tool.reason_to_hold(node.arguments)) is None:
        return None
    assert node.parent is not None
    return None if is_granted_by_pattern(node.parent.lineage, tool, node.arguments) else reason


def _verdicts(option: Option, node: Invocation) -> list[Verdict]:
    return node.run.authority.policy.verdicts(option, node.target.name, node.target.signature, node.arguments)


async def answer_to(
    inputs: PendingInputs | None, node: Invocation, need: str, name: str, question: str
) -> str:
    """A person's answer. `name` tells the question from others of the same call."""
    decision = await required(inputs, need).ask(node, "question", f"-q{name}", question)
    if decision.action != "answer":
        raise rejection(node, decision)
    return decision.text
