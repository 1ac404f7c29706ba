"""Keeping one MiniAgent's requests within its model's window.

It acts in large steps, so that a provider's prompt cache holds from one step to the next.
"""

import math
from collections.abc import Awaitable, Callable

from msgspec import Struct
from msgspec.structs import replace

from actors.agent import summary
from actors.agent.context_window import ContextWindow
from actors.agent.sizes import frame_bound, message_bound
from actors.agent.toolbox import Toolbox
from actors.calls.result import Halt
from actors.model.messages import UserMessage
from actors.model.protocol import Model, ModelRequest
from supervisors.events import Compacted
from supervisors.replay.call_record import Compaction
from supervisors.tree.invocation import Invocation

# As shares of the room for messages.
STUB_TO, SUMMARISE_ABOVE, KEPT_TURNS, EACH_LIST, SUMMARY_INPUT = 0.5, 0.7, 0.25, 0.1, 0.7
LONGEST_SUMMARY = 2_000
# Until the provider has counted them. Prose has about four bytes to a token, and code and JSON three.
TOKENS_PER_BYTE = 1 / 3


class Count(Struct, frozen=True):
    """What a model counted for a request, and how large the window's `size` was then."""

    model: Model
    tokens: int
    size: int


class Compactor:
    """`write_notes` sends a request for a summary, within the budget, and gives the reply's text."""

    def __init__(
        self,
        node: Invocation,
        model: Model,
        toolbox: Toolbox,
        task: int,
        write_notes: Callable[[ModelRequest], Awaitable[str]],
    ) -> None:
        self._node, self._model, self._toolbox, self._write_notes = node, model, toolbox, write_notes
        self.window = ContextWindow(task, toolbox.only_reads)
        self.count: Count | None = None
        self._frame = 0
        self._ratio = TOKENS_PER_BYTE
        self._notes = ""
        self._learnt = math.inf  # the most input that is left to try, after the model has refused more

    def restore(self, recorded: Compaction) -> None:
        self.window.apply(recorded.cuts)
        self._notes = recorded.notes

    def counted(self, model: Model, tokens: int, size: int) -> None:
        self.count = Count(model, tokens, size)
        self._ratio = min(max(tokens / (self._frame + size), 0.1), 1)

    def bound(self, model: Model, request: ModelRequest) -> int:
        """An upper bound on the input of what is shown. A count holds only for the model that made it."""
        if self.count is not None and self.count.model is model:
            return self.count.tokens + self.window.size - self.count.size
        return self._frame + self.window.size + model.hidden_tokens(request)

    def _estimate(self) -> float:
        if self.count is None:
            return (self._frame + self.window.size) * self._ratio
        return self.count.tokens + (self.window.size - self.count.size) * max(self._ratio, TOKENS_PER_BYTE)

    def _input_limit(self, cap: int) -> float:
        model = self._model
        window = model.window - min(cap, model.window // 4) if model.window else math.inf
        return min(window, model.max_input or math.inf, self._learnt)

    def is_over_limit(self, cap: int) -> bool:
        return self._estimate() > self._input_limit(cap)

    def measure(self, request: ModelRequest) -> None:
        self._frame = self._frame or frame_bound(request)

    async def fitted(self, request: ModelRequest, may_compact: bool) -> ModelRequest:
        """The request as it is to be sent."""
        model, limit = self._model, self._input_limit(request.max_output_tokens)
        # An estimate can be far off, so it is not acted on before the provider has been asked.
        if self._estimate() > limit and (tokens := await model.count_tokens(self.shown(request))):
            self.counted(model, tokens, self.window.size)
        if self._estimate() > limit:
            if not may_compact:
                raise Halt(
                    "failed",
                    f"Its conversation has about {self._estimate():,.0f} tokens, and {model.name!r} takes "
                    f"{limit:,.0f} beside its answer.\nLeave out compact=False, or use a larger model.",
                )
            await self._compact(request, limit)
        if model.window is not None:
            room = max(model.window - self.bound(model, request), model.window // 4)
            request = replace(request, max_output_tokens=min(request.max_output_tokens, room))
        return self.shown(request)

    def shown(self, request: ModelRequest) -> ModelRequest:
        return replace(request, messages=self.window.shown)

    def learn(self, window: int | None, cap: int) -> None:
        """The model found the last request too long, and may have said what it takes."""
        limit = self._estimate() * 0.8
        if window is not None:
            self._model.window = min(self._model.window or window, window)
            limit = min(self._estimate() * 0.95, self._input_limit(cap))
        self._learnt = min(self._learnt, limit)

    def halve(self) -> bool:
        """Give up results without asking for a summary. False if there was nothing to give up."""
        window, before = self.window, self.window.size
        window.stub_down_to(before // 2)
        window.shorten_down_to(before // 2)
        if window.size < before:
            self.count = None
        return window.size < before

    async def _compact(self, request: ModelRequest, limit: float) -> None:
        window, tokens_before, earlier = self.window, self._estimate(), self.window.cuts
        ratio = tokens_before / (self._frame + window.size)
        room = max(limit / ratio - self._frame, 0)
        window.stub_down_to(int(room * STUB_TO))
        boundary = window.boundary(int(room * KEPT_TURNS))
        if window.size > room * SUMMARISE_ABOVE and _is_worth_summarising(window, boundary, room):
            await self._summarise(request, boundary, room, limit)
        window.shorten_down_to(int(room))
        if window.cuts == earlier:
            return  # what is left must stay, and the model will say if it is too much
        self.count, self._ratio = None, ratio
        node, cuts = self._node, window.cuts
        event = Compacted(
            id=node.id,
            path=node.envelope.path,
            tokens_before=round(tokens_before),
            tokens_after=round(self._estimate()),
            summary=self._notes if cuts.summarised > earlier.summarised else None,
        )
        node.run.recorder.record(node, (Compaction(cuts, self._notes, len(window.messages)), event))
        node.run.emit(event)
        await node.run.recorder.flushed()

    async def _summarise(self, request: ModelRequest, boundary: int, room: float, limit: float) -> None:
        window, notes = self.window, self._notes
        cap = min(LONGEST_SUMMARY, request.max_output_tokens, max(int(limit) // 8, 16))
        cap = max(cap, min(request.max_output_tokens, int(limit) // 4)) if self._model.reasons else cap
        for part in summary.in_parts(summary.transcript(window.before(boundary)), int(room * SUMMARY_INPUT)):
            asking = ModelRequest(
                agent=request.agent,
                goal=request.goal,
                conversation=request.conversation,
                instructions=summary.INSTRUCTIONS,
                messages=(UserMessage(summary.request_text(request.goal, notes, part)),),
                max_output_tokens=cap,
                settings=request.settings,
                purpose="summary",
            )
            notes = (await self._write_notes(asking)).strip() or notes
        self._notes, claims = notes, self._node.provenance().knows().claims()
        replaced, size = window.messages[:boundary], int(room * EACH_LIST)
        text = summary.summary_message(notes, replaced, self._toolbox.may_have_effect, claims, size)
        window.apply(replace(window.cuts, summarised=boundary, summary=text))


def _is_worth_summarising(window: ContextWindow, boundary: int, room: float) -> bool:
    """If the newest results are what fills the window, a summary would cost a request and free nothing."""
    return sum(map(message_bound, window.before(boundary))) > room * EACH_LIST
