"""A MiniAgent's place at the supervisor: its model, its calls and its record."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from actors.agent import AgentSpec
from actors.call import Call
from actors.claims import Claim, Kind, Verdict
from actors.definitions import ActorDefinition, Definition
from actors.exposure import digest
from actors.model import Message, ModelRequest, ModelResponse
from actors.result import Ok, Result
from actors.snapshot import Entry
from actors.support import Support
from actors.toolsets import Member, Toolset
from actors.values import as_text
from supervisors import counting
from supervisors.batch import Batch
from supervisors.claiming import assert_claim, key_of
from supervisors.requests import request_model

if TYPE_CHECKING:
    from supervisors.invocation import Invocation


class AgentSeat:
    def __init__(self, node: Invocation, spec: AgentSpec) -> None:
        self._node = node
        self.model = node.run.wiring.model_for(spec.model)
        self.envelope = node.envelope
        self.conversation = f"{node.run.run_id}/{'.'.join(map(str, node.id))}"
        self.offered: Sequence[Definition] = ()
        # The snapshot may be large or private, so a model sees only the entries that its call names.
        options = node.call.opts
        named = (*(options.only or ()), *options.shared)
        self.shared: Mapping[str, Entry] = {
            key: node.read(node.shared[key]) for key in named if key in node.shared
        }
        node.learn(spec.history)
        self._statement = spec.judges
        self._texts: dict[bytes, str] = {}
        self._keep_texts([*node.handed, *(found for entry in self.shared.values() for found in entry.found)])

    async def prepare(self) -> None:
        """Load the model, and find out what the toolsets within reach have to offer."""
        await self.model.prepare()
        run, grants = self._node.run, self._node.lineage[-1]
        offered: dict[str, Definition] = {tool.name: tool for tool in grants.own}
        toolsets: dict[Toolset, None] = {}
        for name in sorted(grants.direct):
            found = run.authority.find(name)
            if isinstance(found, Member | Toolset):
                toolsets[found.toolset if isinstance(found, Member) else found] = None
            elif found is not None and not isinstance(found, ActorDefinition):
                offered.setdefault(name, found)
        for toolset in toolsets:
            tools = await run.wiring.tools_of(toolset)
            offered |= {name: tool for name, tool in tools.items() if grants.lists(name)}
        self.offered = list(offered.values())

    async def request(self, request: ModelRequest, input_bound: int) -> ModelResponse:
        return await request_model(self._node, self.model, request, input_bound)

    async def gather(self, calls: Sequence[Call[Any]], wish_ids: Sequence[str]) -> Sequence[Result[Any]]:
        return await Batch(self._node, calls, tool_call_ids=wish_ids).results()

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
        node, key = self._node, key_of(statement)
        return counting.count(statement, key, node.knows().about(key), node.knows().links, ())[0]

    def record(self, messages: tuple[Message, ...]) -> None:
        self._node.messages = messages
