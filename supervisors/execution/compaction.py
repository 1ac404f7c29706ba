"""Keeping one MiniAgent's requests within its model's window.

It acts in large steps, so that a provider's prompt cache holds from one step to the next.
"""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from actors.agent import summary
from actors.agent.context_window import ContextWindow, Cuts
from actors.agent.sizes import message_bound
from actors.agent.toolbox import Toolbox
from actors.calls.result import Halt
from actors.model.messages import Message, UserMessage
from actors.model.protocol import ModelRequest, ModelResponse
from supervisors.events import Compacted
from supervisors.execution.input_gauge import InputGauge
from supervisors.replay.call_record import Compaction
from supervisors.tree.invocation import Invocation

# As shares of the room for messages.
STUB_TO, SUMMARISE_ABOVE, KEPT_TURNS, EACH_LIST, SUMMARY_INPUT = 0.5, 0.7, 0.25, 0.1, 0.6
LONGEST_SUMMARY = 2_000
# What is left of a conversation may have more tokens to a byte than the whole of it had.
USABLE = 0.95


class Compactor:
    """`task` is the position of the current user message. `ask` sends a request within the budget."""

    def __init__(
        self,
        node: Invocation,
        toolbox: Toolbox,
        task: int,
        ask: Callable[[ModelRequest], Awaitable[ModelResponse]],
    ) -> None:
        self._node, self._toolbox, self._ask = node, toolbox, ask
        self.window = ContextWindow(task, toolbox.only_reads)
        self.gauge = InputGauge(self.window)
        self.notes = ""
        self._recorded = self.window.cuts

    def start_from(self, history: Sequence[Message], cuts: Cuts, notes: str) -> None:
        """Show a stored conversation as its last turn did. Only what is shown is measured."""
        self.window.messages, self.notes, self._recorded = history, notes, cuts
        self.window.apply(cuts)

    def restore(self, recorded: Compaction) -> None:
        if not recorded.cuts.summary:  # a journal has only the summaries of its own run
            recorded = Compaction(replace(recorded.cuts, summary=self.window.cuts.summary), self.notes, 0)
        self._adopt(recorded)
        self._recorded = recorded.cuts

    def _adopt(self, compaction: Compaction) -> None:
        self.gauge.forget_count()
        self.window.apply(compaction.cuts)
        self.notes = compaction.notes

    def halve(self) -> bool:
        """Give up results without asking for a summary. False if there was nothing to give up."""
        window, before = self.window, self.window.size
        self.gauge.forget_count()
        window.stub_down_to(before // 2)
        window.shorten_down_to(before // 2)
        return window.size < before

    async def compact(self, request: ModelRequest, limit: float) -> None:
        """Bring the input well under `limit` tokens, as far as what must stay allows."""
        window, gauge = self.window, self.gauge
        tokens, room = gauge.estimate(), gauge.room(limit * USABLE)
        gauge.forget_count()
        if earlier := self._of_the_history():
            self._adopt(earlier)
        if window.size > room:
            window.stub_down_to(int(room * STUB_TO))
            boundary = window.boundary(int(room * KEPT_TURNS))
            # If the newest results fill the window, a summary would cost a request and free nothing.
            frees = sum(map(message_bound, window.before(boundary))) > room * EACH_LIST
            if window.size > room * SUMMARISE_ABOVE and frees:
                while (step := window.reach(boundary, int(room * SUMMARY_INPUT / 2))) < boundary:
                    await self._summarise(request, step, room, limit)
                    tokens = await self._record(tokens)  # so that a resume does not ask for this part again
                await self._summarise(request, boundary, room, limit)
            window.shorten_down_to(room)
        await self._record(tokens)

    def _of_the_history(self) -> Compaction | None:
        """How the agent that this one continues had cut the same messages. A chat then pays for that once."""
        messages = self.window.messages
        if self._recorded != Cuts():
            return None
        for index in range(self.window.task - 1, 0, -1):
            if kept := vars(messages[index]).get("compaction"):
                return kept[1] if kept[0] == messages[:index] else None
        return None

    async def _record(self, tokens_before: float) -> float:
        node, cuts, messages = self._node, self.window.cuts, self.window.messages
        tokens, earlier, self._recorded = self.gauge.estimate(), self._recorded, cuts
        if cuts != earlier:
            event = Compacted(
                id=node.id,
                path=node.envelope.path,
                tokens_before=round(tokens_before),
                tokens_after=round(tokens),
                summary=self.notes if cuts.summarised > earlier.summarised else None,
            )
            compaction = Compaction(cuts, self.notes, len(messages))
            # It goes wherever the messages go as `history`, and is freed with them.
            vars(messages[-1])["compaction"] = messages[:-1], compaction
            node.run.recorder.record(node, (compaction, event))
            node.run.emit(event)
            await node.run.recorder.flushed()
        return tokens

    async def _summarise(self, request: ModelRequest, boundary: int, room: int, limit: float) -> None:
        window, notes = self.window, self.notes
        turns = map(window.as_shown, range(window.cuts.summarised, boundary))
        for part in summary.in_parts(summary.transcript(turns), int(room * SUMMARY_INPUT)):
            notes = await self._write_notes(request, notes, part, limit)
        self.notes, claims = notes, self._node.provenance().knows().claims()
        replaced, size = window.messages[:boundary], int(room * EACH_LIST)
        text = summary.summary_message(notes, replaced, self._toolbox.may_have_had_effect, claims, size)
        window.apply(replace(window.cuts, summarised=boundary, summary=text))

    async def _write_notes(self, request: ModelRequest, notes: str, part: str, limit: float) -> str:
        """Notes that are cut off, perhaps by reasoning, are asked for once more with the full cap."""
        length = min(LONGEST_SUMMARY, request.max_output_tokens, max(int(limit) // 8, 16))
        asking = ModelRequest(
            agent=request.agent,
            goal=request.goal,
            conversation=request.conversation,
            instructions=summary.INSTRUCTIONS,
            messages=(UserMessage(summary.request_text(request.goal, notes, part, words=length // 2)),),
            max_output_tokens=length,
            settings=request.settings,
            purpose="summary",
        )
        response = await self._ask(asking)
        if response.finish == "length" and request.max_output_tokens > length:
            response = await self._ask(replace(asking, max_output_tokens=request.max_output_tokens))
        if response.finish == "filtered" or not response.message.text.strip():
            raise Halt(
                "failed",
                "Its conversation has outgrown the window, and the model gave no summary of it.\n"
                "Use a model with a larger window, or split the work among several agents.",
            )
        return summary.fitted(response.message.text.strip(), length * 4, response.finish == "length")
