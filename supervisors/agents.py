"""A MiniAgent's place at the supervisor: its model, its calls and its record."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from actors.agent import AgentSpec
from actors.call import Call
from actors.claims import Claim, Kind, Verdict
from actors.definitions import ActorDefinition, Definition
from actors.encoding import as_text
from actors.exposure import digest
from actors.model import Message, ModelRequest, ModelResponse
from actors.prompt import quoted
from actors.result import Halt, Ok, Result
from actors.snapshot import Entry
from actors.support import Support
from actors.toolsets import Member, Toolset
from supervisors.authority import is_glob
from supervisors.batch import Batch
from supervisors.evidence.claiming import assert_claim, key_of
from supervisors.policy import Policy
from supervisors.requests import request_model
from supervisors.transcripts import bound_of

if TYPE_CHECKING:
    from supervisors.invocation import Invocation
    from supervisors.supervisor import Supervisor

_reported: WeakKeyDictionary[Supervisor, set[Toolset]] = WeakKeyDictionary()


def _wholly_denied(name: str, policy: Policy) -> bool:
    """A glob within a toolset is, if a denial covers whatever follows its fixed start."""
    if not is_glob(name):
        return policy.denial(name) is not None
    start = name[: min(name.index(mark) for mark in "*?[" if mark in name)]
    return any(glob == name or (glob.endswith("*") and fnmatchcase(start, glob)) for glob in policy.deny)


class AgentSeat:
    def __init__(self, node: Invocation, spec: AgentSpec) -> None:
        self._node = node
        self.model = node.run.wiring.model_for(spec.model)
        self.envelope = node.envelope
        self.folder = node.run.folder
        self.conversation = f"{node.run.run_id}/{'.'.join(map(str, node.id))}"
        self.offered: Sequence[Definition] = ()
        # The snapshot may be large or private, so a model sees only the entries that its call names.
        options = node.call.opts
        named = (*(options.only or ()), *options.shared)
        self.shared: Mapping[str, Entry] = {
            key: node.read(node.shared[key]) for key in named if key in node.shared
        }
        self.history_bound = bound_of(spec.history, node.learn_history(spec.history))
        replies = node.place.replies if node.place else ()
        self._recorded = iter(replies)
        self.recorded_turns, self.turns_before = len(replies), node.place.turns_before if node.place else 0
        self._notice = ""
        self._statement = spec.judges
        self._texts: dict[bytes, str] = {}
        self._keep_texts([*node.handed, *(found for entry in self.shared.values() for found in entry.found)])

    async def prepare(self) -> None:
        """Load the model, and find out what the toolsets within reach have to offer."""
        await self.model.prepare()
        run, grants = self._node.run, self._node.lineage[-1]
        policy = run.authority.policy
        offered: dict[str, Definition] = {}
        toolsets: dict[Toolset, None] = {}
        for name in sorted(name for name in grants.direct if not _wholly_denied(name, policy)):
            found = run.authority.find(name)
            if isinstance(found, Member | Toolset):
                toolsets[found.toolset if isinstance(found, Member) else found] = None
            elif found is not None and not isinstance(found, ActorDefinition):
                offered[name] = found
        failures: dict[Toolset, Exception] = {}
        for toolset in toolsets:
            try:
                tools = await run.wiring.tools_of(toolset)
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
            if toolset not in (reported := _reported.setdefault(self._node.run, set())):
                reported.add(toolset)
                cause = " ".join(str(error).split())
                logging.getLogger("orchestrator").warning("Going on without %s: %r", toolset.name, cause)

    async def request(self, request: ModelRequest, input_bound: int) -> ModelResponse:
        if self._notice:
            request = replace(request, instructions=request.instructions + self._notice)
        # A recorded turn is what happened, whatever the request would say today.
        reply = next(self._recorded, None) or await request_model(
            self._node, self.model, request, input_bound + len(self._notice.encode())
        )
        if reply.cut_by:
            raise Halt("refused", reply.cut_by[1], reply.cut_by[0])
        return reply.response

    async def gather(self, calls: Sequence[Call[Any]], wish_ids: Sequence[str]) -> Sequence[Result[Any]]:
        return await Batch(self._node).results(calls, wish_ids)

    def _keep_texts(self, received: Iterable[object]) -> None:
        """A fact that a skill read keeps only an excerpt, but its result has the whole text."""
        if self._statement is not None:
            texts = (as_text(each.value) for each in received if isinstance(each, Ok))
            self._texts.update((digest(text), text) for text in texts)

    def readings(self) -> Mapping[Claim, str]:
        facts = self._node.knows().about(None)
        return {fact: self._texts.get(fact.content or b"", fact.statement) for fact in facts}

    def testify(self, verdict: Verdict, cites: Sequence[Claim], flaw: str | None) -> None:
        assert self._statement is not None
        fields: dict[str, Any] = {"model": self.model.name, "quote": verdict.quote or None, "flaw": flaw}
        assert_claim(self._node, self._statement, Kind.INFERENCE, cites, verdict.stance == "for", **fields)

    def support(self, statement: str) -> Support:
        return self._node.knows().count(statement, key_of(statement))[0]

    def record(self, messages: tuple[Message, ...]) -> None:
        self._node.messages = messages
