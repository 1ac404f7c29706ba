"""All of one MiniAgent's dealings with its models: recorded turns, the window, and its last turn."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from actors.agent.sizes import message_bound, request_bound
from actors.agent.toolbox import SPAWN, Toolbox
from actors.calls.result import Halt
from actors.definitions.mini_agent import AgentSpec
from actors.model.messages import UserMessage
from actors.model.protocol import Model, ModelError, ModelRequest, ModelResponse
from supervisors.budget.reservation import KeptBack
from supervisors.execution.compaction import Compactor
from supervisors.execution.model_fallback import Fallback
from supervisors.execution.model_turn import ModelTurn
from supervisors.execution.services import services_of
from supervisors.policy.refusal import Refusal, RefusedMidway
from supervisors.provenance.transcripts import bound_of
from supervisors.replay.call_record import RecordedTurns, Reply, record_of
from supervisors.tree.invocation import Invocation

LAST_TURN = UserMessage(
    "You have reached a limit, and this is your last turn. You can call no more tools. "
    "Say briefly what you have found so far, with its sources, and what is left to do."
)
LAST_TURN_SIZE, LAST_TURN_CAP = message_bound(LAST_TURN), 1_000
CALL_FRAME = 100  # tokens for the id, name and label of a call and its result
MOST_SHRINKINGS = 8


class ModelSession:
    def __init__(self, node: Invocation, spec: AgentSpec, models: Sequence[Model], toolbox: Toolbox) -> None:
        self._node, self._spec = node, spec
        self.fallback = Fallback(models)
        self._layers = services_of(node).model_layers(node, self.fallback)
        self.recorded = record.turns if (record := record_of(node)) else RecordedTurns()
        self._turn = 0
        self._kept = KeptBack(node.budget)
        self._compactor = Compactor(node, models[0], toolbox, len(spec.history), self._write_notes)
        continued = node.provenance().learn_history(spec.history)
        self._compactor.window.follow(spec.history, bound_of(spec.history, continued))
        node.budget.count_agents(1)
        node.task.owned = [self._close]

    def _close(self) -> None:
        self._node.task.owned = ()
        self._node.budget.count_agents(-1)
        self._kept.clear()

    async def request(self, request: ModelRequest, out_of_turns: Refusal | None) -> Reply:
        """With `out_of_turns`, this is the agent's last turn, and ends in that refusal."""
        self._turn += 1
        self._compactor.measure(request)
        # A recorded turn is what happened, whatever the request would say today.
        if self._turn <= len(self.recorded.replies):
            reply = self._replayed(request)
        else:
            reply = await self._live(request, out_of_turns)
            if self._node.run.recorder.durable:
                self._node.run.recorder.record(self._node, reply)
                await self._node.run.recorder.flushed()
        if reply.cut_by:
            raise reply.cut_by.halt(reply.response.message.text or None if reply.is_last else None)
        self._keep_back_after(request, reply.response)
        return reply

    def _replayed(self, request: ModelRequest) -> Reply:
        reply, compactor = self.recorded.replies[self._turn - 1], self._compactor
        self._catch_up(request)
        if reply.response.usage is not None and len(self.fallback.models) == 1:
            # Its instructions may have been edited since, so they are counted once more.
            tokens = reply.response.usage.input + len(request.instructions.encode(errors="replace"))
            compactor.counted(self.fallback.models[0], tokens, compactor.window.size)
        return reply

    def _catch_up(self, request: ModelRequest) -> None:
        self._compactor.window.follow(request.messages)
        if compaction := self.recorded.compactions.get(len(request.messages)):
            self._compactor.restore(compaction)
            self._compactor.count = None

    async def _live(self, request: ModelRequest, out_of_turns: Refusal | None) -> Reply:
        self._catch_up(request)
        self._kept.clear()
        if not (self._spec.reports_partial and self._turn > 1):
            return await self._ordinary_turn(request)
        if out_of_turns is not None:
            return await self._last_turn(request, out_of_turns)
        model = self.fallback.models[0]
        self._kept.keep(model, self._compactor.bound(model, request) + LAST_TURN_SIZE, LAST_TURN_CAP)
        try:
            reply = await self._ordinary_turn(request)
        except RefusedMidway as halt:
            return await self._last_turn(request, halt.refusal)
        return await self._last_turn(request, reply.cut_by) if reply.cut_by else reply

    async def _ordinary_turn(self, request: ModelRequest) -> Reply:
        compactor, refused = self._compactor, None
        for _ in range(MOST_SHRINKINGS):
            size = compactor.window.size
            shown = await compactor.fitted(request, self._spec.compact)
            if refused is not None and compactor.window.size == size:
                break
            turn = ModelTurn(self._node, self.fallback, shown, partial(compactor.bound, request=shown))
            try:
                reply = await turn.through(self._layers)
            except ModelError as error:
                if not (error.too_long and self._spec.compact):
                    raise
                refused = error
                compactor.learn(error.window, request.max_output_tokens)
                continue
            if turn.counted is not None:
                compactor.counted(self.fallback.current, turn.counted, compactor.window.size)
            return reply
        assert refused is not None
        raise refused

    async def _last_turn(self, request: ModelRequest, limit: Refusal) -> Reply:
        """Its findings would otherwise be lost with it. If even this does not fit, the limit stands alone."""
        compactor, cap = self._compactor, min(request.max_output_tokens, LAST_TURN_CAP)
        self._kept.clear()
        request = replace(request, tools=(), output=None, max_output_tokens=cap, purpose="last")
        while compactor.is_over_limit(cap) and compactor.halve():
            pass
        for _ in range(MOST_SHRINKINGS):
            shown = replace(request, messages=(*compactor.window.shown, LAST_TURN))

            def bound(model: Model, shown: ModelRequest = shown) -> int:
                return compactor.bound(model, shown) + LAST_TURN_SIZE

            try:
                reply = await ModelTurn(self._node, self.fallback, shown, bound).through(self._layers)
                return Reply(reply.response, limit, is_last=True)
            except (Halt, ModelError) as error:
                too_large = error.too_long if isinstance(error, ModelError) else error.status == "refused"
                if not (too_large and compactor.halve()):
                    break
        raise limit.halt()

    def _keep_back_after(self, request: ModelRequest, response: ModelResponse) -> None:
        """While its calls run, others must not use up what it needs to read their results."""
        calls, spec, model = response.message.tool_calls, self._spec, self.fallback.models[0]
        spawned = sum(call.name == SPAWN for call in calls) if spec.can_spawn else 0
        # One turn to answer from what it spawned, and one to report if that is not the end.
        turns = bool(spawned) + spec.reports_partial
        if calls and turns:
            said = len(response.message.text) + sum(len(call.arguments) + CALL_FRAME for call in calls)
            size = self._compactor.bound(model, request) + said + LAST_TURN_SIZE + spawned * LAST_TURN_CAP
            self._kept.keep(model, size * turns, LAST_TURN_CAP * turns)

    async def _write_notes(self, request: ModelRequest) -> str:
        def bound(model: Model) -> int:
            return request_bound(request) + model.hidden_tokens(request)

        reply = await ModelTurn(self._node, self.fallback, request, bound).through(self._layers)
        if reply.cut_by:
            raise reply.cut_by.halt()
        return reply.response.message.text
