"""All of one MiniAgent's dealings with its models: recorded turns, the window, and its last turn."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from actors.agent.context_window import Cuts
from actors.agent.sizes import frame_bound, message_bound, request_bound, size_of
from actors.agent.toolbox import Toolbox
from actors.calls.result import Halt
from actors.definitions.mini_agent import AgentSpec
from actors.model.messages import UserMessage
from actors.model.protocol import Model, ModelError, ModelRequest, ModelResponse
from supervisors.budget.deadline import queueing
from supervisors.budget.reservation import KeptBack, plan
from supervisors.conversation.entries import Shortened
from supervisors.conversation.turn import Turn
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
MOST_SHRINKINGS = 20


class ModelSession:
    def __init__(
        self, node: Invocation, spec: AgentSpec, models: Sequence[Model], toolbox: Toolbox, turn: Turn | None
    ) -> None:
        self._node, self._spec, self._toolbox = node, spec, toolbox
        self.fallback = Fallback(models)
        self._layers = services_of(node).model_layers(node, self.fallback)
        self.recorded = record.turns if (record := record_of(node)) else RecordedTurns()
        self._turn = 0
        self._kept = KeptBack(node.budget)
        self._compactor = Compactor(
            node, toolbox, len(turn.history if turn else spec.history), self._ask_for_notes
        )
        self._window, self._gauge = self._compactor.window, self._compactor.gauge
        self._awaits_reports = False
        self._has_its_old_tools = False  # whether the record shows that it was offered the same ones
        if turn is None:
            continued = node.provenance().learn_history(spec.history)
            self._window.follow(spec.history, bound_of(spec.history, continued))
        else:
            self._continue(turn)
        self._influence = services_of(node).influence
        foreign = node.run.transcripts.foreign(spec.history) if spec.history else ()
        self._influence.agent_begins(node, foreign, is_kept=turn is not None)
        node.budget.count_agents(1)
        node.task.owned = [self._close]

    def _continue(self, turn: Turn) -> None:
        earlier = turn.compaction or Shortened(Cuts(), "")
        self._compactor.start_from(turn.history, earlier.cuts, earlier.notes)
        if turn.is_deleted:  # their positions count messages that are gone
            self.recorded.compactions.clear()

    @property
    def compaction(self) -> Shortened | None:
        """For the conversation's next turn."""
        cuts = self._window.cuts
        return None if cuts == Cuts() else Shortened(cuts, self._compactor.notes)

    def _close(self) -> None:
        self._node.task.owned = ()
        self._node.budget.count_agents(-1)
        self._kept.clear()

    async def request(
        self, request: ModelRequest, out_of_turns: Refusal | None, prompt: tuple[str, str]
    ) -> Reply:
        """With `out_of_turns`, this is the agent's last turn, and ends in that refusal.

        `prompt` has the digests of its instructions and of its tools.
        """
        self._turn += 1
        self._gauge.frame = self._gauge.frame or frame_bound(request)
        is_influenced = self._influence.model_reads(self._node)
        # A recorded turn is what happened, whatever the request would say today.
        if self._turn <= len(self.recorded.replies):
            reply = self._replayed(request, self.recorded.replies[self._turn - 1], prompt)
        else:
            recorder = services_of(self._node).recorder
            followed = await recorder.recorded_reply(self._node, self._turn, prompt, request.instructions)
            if followed:
                reply = self._replayed(request, followed, prompt)
            else:
                reply = await self._live(request, out_of_turns)
            reply.prompt = prompt if self._turn == len(self.recorded.replies) + 1 else None
            if is_influenced:
                reply.response = replace(
                    reply.response, message=replace(reply.response.message, influenced=True)
                )
            if self._node.run.recorder.durable:
                self._node.run.recorder.record(self._node, reply)
                await self._node.run.recorder.flushed()
        if reply.cut_by:
            raise reply.cut_by.halt(reply.response.message.text or None if reply.is_last else None)
        self._keep_back_after(request, reply.response)
        return reply

    def _replayed(self, request: ModelRequest, reply: Reply, prompt: tuple[str, str]) -> Reply:
        self._catch_up(request)
        if reply.prompt is not None:
            self._has_its_old_tools = reply.prompt[1] == prompt[1]
        if reply.response.usage is not None and len(self.fallback.models) == 1:
            # The count is of the request as it was then, so the budget allows for what may be new today.
            margin = size_of(request.instructions) if self._has_its_old_tools else self._gauge.frame
            self._gauge.counted(self.fallback.models[0], reply.response.usage.input, margin)
        return reply

    def _catch_up(self, request: ModelRequest) -> None:
        self._window.follow(request.messages)
        if compaction := self.recorded.compactions.get(len(request.messages)):
            self._compactor.restore(compaction)

    async def _live(self, request: ModelRequest, out_of_turns: Refusal | None) -> Reply:
        self._catch_up(request)
        self._kept.clear()
        if self._awaits_reports:
            await self._afford(request, LAST_TURN_CAP, turns=1 + self._spec.reports_partial)
        if not self._spec.reports_partial:
            return await self._ordinary_turn(request)
        if out_of_turns is not None and self._turn > 1:
            return await self._last_turn(request, out_of_turns)
        model = self.fallback.models[0]
        size = self._gauge.bound(model, request) + LAST_TURN_SIZE
        # Room is claimed before siblings can take it all, unless that would cost this agent its first turn.
        if self._turn == 1:
            if not plan(self._node.budget, model, 2 * size, 2 * LAST_TURN_CAP).limited_by:
                self._kept.keep(model, size, LAST_TURN_CAP)
            return await self._ordinary_turn(request)  # at a limit, there is nothing to report yet
        with queueing(self._node.task.own_deadline):
            await self._kept.keep_whole(model, size, LAST_TURN_CAP)
        try:
            reply = await self._ordinary_turn(request)
        except RefusedMidway as halt:
            return await self._last_turn(request, halt.refusal)
        return await self._last_turn(request, reply.cut_by) if reply.cut_by else reply

    async def _afford(self, request: ModelRequest, output: int, turns: int = 1) -> None:
        """Shorten the newest results, if the budget would otherwise leave no room to say anything."""
        model, window = self.fallback.models[0], self._window
        cap = min(request.max_output_tokens, output) * turns

        def fits(tokens: int) -> bool:
            return plan(self._node.budget, model, (tokens + LAST_TURN_SIZE) * turns, cap).cap == cap

        if fits(self._gauge.bound(model, request)):
            return
        if (tokens := await model.count_tokens(replace(request, messages=window.shown))) and fits(tokens):
            self._gauge.counted(model, tokens)
        size = None
        while size != window.size and not fits(self._gauge.bound(model, request)):
            size = window.size
            window.shorten_down_to(size * 9 // 10)

    async def _ordinary_turn(self, request: ModelRequest) -> Reply:
        gauge, model = self._gauge, self.fallback.models[0]
        refused: ModelError | None = None
        sent = None
        for tries in range(1, MOST_SHRINKINGS + 1):
            cap = min(request.max_output_tokens, gauge.learnt_cap or request.max_output_tokens)
            try:
                shown = await self._fitted(replace(request, max_output_tokens=cap), model)
                if sent == (sent := (self._window.size, cap, model.window)):
                    break  # what is left must stay
                turn = ModelTurn(self._node, self.fallback, shown, partial(gauge.bound, request=shown))
                reply = await turn.through(self._layers)
            except ModelError as error:
                if not (error.too_long and self._spec.compact):
                    raise
                refused, model = error, self.fallback.current
                gauge.learn(model, error.window, cap, tries)
            else:
                if turn.counted is not None:
                    gauge.answered(self.fallback.current, turn.counted)
                return reply
        assert refused is not None
        raise refused

    async def _fitted(self, request: ModelRequest, model: Model) -> ModelRequest:
        """The request with the messages that this model is to see."""
        gauge, limit = self._gauge, self._gauge.limit(model, request.max_output_tokens)
        shown = replace(request, messages=self._window.shown)
        if gauge.estimate() <= limit:
            return shown
        # An estimate can be far off, so it is not acted on before the provider has been asked.
        if tokens := await model.count_tokens(shown):
            gauge.counted(model, tokens)
            limit = gauge.limit(model, request.max_output_tokens)
        if gauge.estimate() > limit:
            if not self._spec.compact:
                raise Halt(
                    "failed",
                    f"Its conversation has about {gauge.estimate():,.0f} tokens, and {model.name!r} takes "
                    f"{limit:,.0f} beside its answer.\nLeave out compact=False, or use a larger model.",
                )
            await self._compactor.compact(request, limit)
        return replace(request, messages=self._window.shown)

    async def _last_turn(self, request: ModelRequest, limit: Refusal) -> Reply:
        """Its findings would otherwise be lost with it. If even this does not fit, the limit stands alone."""
        gauge, cap = self._gauge, min(request.max_output_tokens, LAST_TURN_CAP)
        self._kept.clear()
        request = replace(request, tools=(), output=None, max_output_tokens=cap, purpose="last")
        while gauge.estimate() > gauge.limit(self.fallback.models[0], cap) and self._compactor.halve():
            pass

        await self._afford(request, LAST_TURN_CAP // 4)

        def bound(model: Model) -> int:
            return gauge.bound(model, request) + LAST_TURN_SIZE

        for _ in range(MOST_SHRINKINGS):
            shown = replace(request, messages=(*self._window.shown, LAST_TURN))
            try:
                reply = await ModelTurn(self._node, self.fallback, shown, bound).through(self._layers)
                return Reply(reply.response, limit, is_last=True)
            except (RefusedMidway, ModelError) as error:
                too_large = isinstance(error, RefusedMidway) or error.too_long
                if not (too_large and self._compactor.halve()):
                    break
        raise limit.halt()

    def _keep_back_after(self, request: ModelRequest, response: ModelResponse) -> None:
        """While its calls run, others must not use up what it needs to read their results."""
        calls, spec, model = response.message.tool_calls, self._spec, self.fallback.models[0]
        spawned = sum(map(self._toolbox.starts_agents, calls))
        # One turn to answer from what it spawned, and one to report if that is not the end.
        self._awaits_reports = bool(spawned)
        turns = bool(spawned) + spec.reports_partial
        if calls and turns:
            said = len(response.message.text) + sum(len(call.arguments) + CALL_FRAME for call in calls)
            size = self._gauge.bound(model, request) + said + LAST_TURN_SIZE + spawned * LAST_TURN_CAP
            self._kept.keep(model, size * turns, LAST_TURN_CAP * turns)

    async def _ask_for_notes(self, request: ModelRequest) -> ModelResponse:
        def bound(model: Model) -> int:
            return request_bound(request) + model.hidden_tokens(request)

        reply = await ModelTurn(self._node, self.fallback, request, bound).through(self._layers)
        if reply.cut_by:
            raise reply.cut_by.halt()
        return reply.response
