"""A MiniAgent's place at the supervisor: its model, its calls and its record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from actors.agent import AgentSpec
from actors.call import Call
from actors.definitions import ActorDefinition, Definition
from actors.model import Message, ModelRequest, ModelResponse
from actors.result import Result
from actors.snapshot import SharedView
from supervisors.batch import Batch
from supervisors.requests import request_model

if TYPE_CHECKING:
    from supervisors.invocation import Invocation


class AgentSeat:
    def __init__(self, node: Invocation, spec: AgentSpec) -> None:
        self._node = node
        self.model = node.run.wiring.model_for(spec.model)
        self.envelope = node.envelope
        self.conversation = f"{node.run.run_id}/{'.'.join(map(str, node.id))}"
        listed = (node.run.authority.directory[name] for name in sorted(node.lineage[-1].direct))
        self.offered: Sequence[Definition] = [d for d in listed if not isinstance(d, ActorDefinition)]
        # The snapshot may be large or private, so a model sees only the entries that its call names.
        options = node.call.opts
        view = SharedView(node.shared, lambda entry: node.receive(entry.exposure))
        named = (*(options.only or ()), *options.shared)
        self.shared: Mapping[str, Any] = {key: view[key] for key in named if key in node.shared}

    async def request(self, request: ModelRequest, input_bound: int) -> ModelResponse:
        return await request_model(self._node, self.model, request, input_bound)

    async def gather(self, calls: Sequence[Call[Any]], wish_ids: Sequence[str]) -> Sequence[Result[Any]]:
        return await Batch(self._node, calls, tool_call_ids=wish_ids).results()

    def record(self, messages: tuple[Message, ...]) -> None:
        self._node.messages = messages
