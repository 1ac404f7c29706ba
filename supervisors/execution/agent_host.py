"""A MiniAgent's body, and what its loop gets from the supervisor: a model, calls and a record."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from msgspec.structs import replace

from actors.agent.loop import AgentLoop
from actors.agent.prompt import quoted
from actors.calls.call import Call
from actors.calls.result import Halt, Ok, Result
from actors.calls.snapshot import SharedEntry
from actors.calls.support import Support
from actors.definitions.mini_agent import AgentSkill, AgentSpec
from actors.definitions.skill import ActorDefinition, Definition
from actors.definitions.toolset import Toolset, ToolsetMember
from actors.evidence.claims import Claim, Kind, Verdict
from actors.evidence.exposure import digest
from actors.model.messages import Message
from actors.model.protocol import ModelError, ModelRequest, ModelResponse
from actors.values.encoding import as_text
from actors.values.ids import dotted
from supervisors.evidence.claims import assert_claim, key_of
from supervisors.evidence.tallies import count_support
from supervisors.execution.model_retry import OutOfPatience
from supervisors.execution.model_turn import ModelTurn
from supervisors.execution.services import services_of
from supervisors.policy.authority import is_glob
from supervisors.policy.policy import Policy
from supervisors.provenance.transcripts import bound_of
from supervisors.replay.call_record import record_of
from supervisors.tree.batch import Batch
from supervisors.tree.invocation import Invocation


async def run_agent(node: Invocation) -> Any:
    spec = (
        node.target.spec(node.arguments.get("task", ""))
        if isinstance(node.target, AgentSkill)
        else node.target
    )
    assert isinstance(spec, AgentSpec)
    try:
        host = AgentHost(node, spec)
        await host.prepare()
        return await AgentLoop(host, spec, node.arguments).run()
    except OutOfPatience as error:
        raise Halt("failed", str(error)) from error.__cause__
    except ModelError as error:
        raise Halt("failed", str(error)) from error


def _wholly_denied(name: str, policy: Policy) -> bool:
    """A glob within a toolset is, if a denial covers whatever follows its fixed start."""
    if not is_glob(name):
        return policy.denial(name) is not None
    start = name[: min(name.index(mark) for mark in "*?[" if mark in name)]
    return any(glob == name or (glob.endswith("*") and fnmatchcase(start, glob)) for glob in policy.deny)


class AgentHost:
    def __init__(self, node: Invocation, spec: AgentSpec) -> None:
        self._node = node
        self._services = services = services_of(node)
        self._layers = services.model_layers(node)
        self.model = services.wiring.model_for(spec.model)
        self.envelope = node.envelope
        self.folder = node.run.folder
        self.conversation = f"{node.run.run_id}/{dotted(node.id)}"
        self.offered: Sequence[Definition] = ()
        # The snapshot may be large or private, so a model sees only the entries that its call names.
        options = node.call.opts
        named = (*(options.only or ()), *options.shared)
        self.shared: Mapping[str, SharedEntry] = {
            key: node.read(node.shared[key]) for key in named if key in node.shared
        }
        self.history_bound = bound_of(spec.history, node.provenance().learn_history(spec.history))
        record = record_of(node)
        self._recorded = iter(record.turns.replies if record else ())
        # A lower limit must not drop calls that have begun, so the turn that reads their results is allowed.
        self.recorded_turns = len(record.turns.replies) + record.turns.under_way if record else 0
        self.turns_before = record.turns.before_retry if record else 0
        self._notice = ""
        self.literal_turn = False
        self._statement = spec.judges
        self._texts: dict[bytes, str] = {}
        self._keep_texts(
            [*node.provenance().handed, *(found for entry in self.shared.values() for found in entry.found)]
        )

    async def prepare(self) -> None:
        """Load the model, and find out what the toolsets within reach have to offer."""
        await self.model.prepare()
        run, grants = self._node.run, self._node.lineage[-1]
        policy = run.authority.policy
        offered: dict[str, Definition] = {}
        toolsets: dict[Toolset, None] = {}
        for name in sorted(name for name in grants.direct if not _wholly_denied(name, policy)):
            found = run.authority.find(name)
            if isinstance(found, ToolsetMember | Toolset):
                toolsets[found.toolset if isinstance(found, ToolsetMember) else found] = None
            elif found is not None and not isinstance(found, ActorDefinition):
                offered[name] = found
        failures: dict[Toolset, Exception] = {}
        for toolset in toolsets:
            try:
                tools = await self._services.wiring.tools_of(toolset)
            except Exception as error:
                failures[toolset] = error
            else:
                offered |= {n: tool for n, tool in tools.items() if grants.lists(n) and not policy.denial(n)}
        if failures and not offered:
            raise next(iter(failures.values()))
        self._go_without(failures)
        own: dict[str, Definition] = {t.name: t for t in grants.own if not policy.denial(t.name)}
        self.offered = [*own.values(), *(each for name, each in offered.items() if name not in own)]

    def _go_without(self, failures: Mapping[Toolset, Exception]) -> None:
        """The cause may hold a server's own output, so only the operator hears it, once in a run."""
        for toolset, error in failures.items():
            self._notice += f"\nThe tools {quoted(toolset.name)} are unavailable. Say so if you need them."
            if toolset not in (reported := self._services.unavailable):
                reported.add(toolset)
                cause = " ".join(str(error).split())
                logging.getLogger("orchestrator").warning("Going on without %s: %r", toolset.name, cause)

    async def request(self, request: ModelRequest, input_bound: int) -> ModelResponse:
        if self._notice:
            request = replace(request, instructions=request.instructions + self._notice)
        # A recorded turn is what happened, whatever the request would say today.
        if (reply := next(self._recorded, None)) is None:
            turn = ModelTurn(self._node, self.model, request, input_bound + len(self._notice.encode()))
            reply = await turn.through(self._layers)
        self.literal_turn = reply.literal
        if reply.cut_by:
            raise reply.cut_by.halt()
        return reply.response

    async def gather(self, calls: Sequence[Call[Any]], tool_call_ids: Sequence[str]) -> Sequence[Result[Any]]:
        return await Batch(self._node).results(calls, tool_call_ids)

    def _keep_texts(self, received: Iterable[object]) -> None:
        """A fact that a skill read keeps only an excerpt, but its result has the whole text."""
        if self._statement is not None:
            texts = (as_text(each.value) for each in received if isinstance(each, Ok))
            self._texts.update((digest(text), text) for text in texts)

    def readings(self) -> Mapping[Claim, str]:
        facts = self._node.provenance().knows().about(None)
        return {fact: self._texts.get(fact.content or b"", fact.statement) for fact in facts}

    def testify(self, verdict: Verdict, cites: Sequence[Claim], flaw: str | None) -> None:
        assert self._statement is not None
        fields: dict[str, Any] = {"model": self.model.name, "quote": verdict.quote or None, "flaw": flaw}
        assert_claim(self._node, self._statement, Kind.INFERENCE, cites, verdict.stance == "for", **fields)

    def support(self, statement: str) -> Support:
        return count_support(self._node.provenance().knows(), statement, key_of(statement))[0]

    def record(self, messages: tuple[Message, ...]) -> None:
        self._node.provenance().messages = messages
