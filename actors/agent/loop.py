"""The MiniAgent loop: ask the model, make the calls that it wants, and go on until it answers."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from msgspec.structs import replace

from actors.agent import prompt
from actors.agent.attachments import Attacher
from actors.agent.citations import Sources, Ungrounded, without_echoes
from actors.agent.output import answer_format
from actors.agent.repetition import Repetition
from actors.agent.toolbox import FINAL_ANSWER, SPAWN, Toolbox
from actors.calls.call import Call
from actors.calls.edit import Edit
from actors.calls.envelope import Envelope
from actors.calls.result import Fix, Halt, Result
from actors.calls.snapshot import SharedEntry
from actors.definitions.judge import SourceJudge
from actors.definitions.mini_agent import AgentSpec
from actors.evidence.claims import Citation, Claim, Verdict
from actors.evidence.source_names import SourceNames
from actors.evidence.support import Support
from actors.evidence.text_matching import statement_key
from actors.model.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from actors.model.protocol import Model, ModelRequest, ModelResponse
from actors.values.blocks import entries
from actors.values.copying import BadValue
from actors.values.file import leaves_of

ANSWER_RETRIES = 3
BE_BRIEF = (
    "Your reply was too long, and was dropped. Make one call and write nothing else. "
    f"In {FINAL_ANSWER}, quote one sentence and give a reason of one sentence."
)


class AgentHost(Protocol):
    """What the loop needs from the supervisor."""

    model: Model
    attacher: Attacher
    envelope: Envelope
    conversation: str
    history: tuple[Message, ...]
    source_names: SourceNames
    literal_turn: bool
    """Whether the latest reply comes from a journal of the first release. See `Toolbox.call_for`."""
    toolbox: Toolbox
    surroundings: str
    """The date and the working folder, as far as this agent is told them."""
    shared: Mapping[str, SharedEntry]
    recorded_turns: int
    """How many turns the journal holds. They are all replayed, even if `max_turns` is lower now."""
    turns_before: int
    """How many of those came before the last retry, and no longer count against any limit."""

    async def request(self, request: ModelRequest, is_last: bool) -> ModelResponse:
        """Ask the model, within its window and the budget. `is_last` says that no turn is left after it."""

    def out_of_turns(self) -> Exception:
        """The refusal for a model that has not answered within `max_turns`."""

    async def gather(
        self, calls: Sequence[Call[Any]], tool_call_ids: Sequence[str], stuck: Collection[Call[Any]]
    ) -> Sequence[Result[Any]]:
        """Make the calls, but refuse those that are `stuck` in a loop."""

    def had_started(self, result: Result[Any]) -> bool:
        """Whether this call's effect began before it was refused, as when a person rejects one in doubt."""

    def edits(self, result: Result[Any]) -> Sequence[Edit]:
        """What people have changed in this call, and in those below it."""

    async def readings(self) -> Mapping[Claim, str]:
        """The results of tools that the agent or its descendants called, each with the text that was kept."""

    def testify(self, verdict: Verdict, cites: Mapping[Claim, str], flaw: str | None) -> None:
        """Record a judge's stance as a claim. It `cites` facts, each with the text that has the quotation."""

    async def verify(self, statement: str) -> Support:
        """Have each source that was read judged."""

    def support(self, statement: str) -> Support:
        """The count over every claim that the agent has received."""

    async def record(self, messages: tuple[Message, ...], is_whole: bool) -> None:
        """Keep the messages so far, however the call ends. They are whole if the last turn is complete."""


class AgentLoop:
    def __init__(self, host: AgentHost, spec: AgentSpec, arguments: Mapping[str, Any]) -> None:
        self._host = host
        self._spec = spec
        self._toolbox = host.toolbox
        self._repetition = Repetition()
        self._format = None if spec.output is str else answer_format(spec.output)
        self._bad_answers = 0
        self._warned_of_length = False
        if isinstance(spec, SourceJudge):
            instructions, task = prompt.for_source_judge(spec.judges or "", arguments["input"])
        else:
            labelled = bool(
                self._toolbox.specs or arguments or host.shared or spec.history or spec.conversation
            )
            instructions = prompt.instructions(host.envelope, spec.instructions, spec.judges, labelled)
            if host.surroundings:  # last, so that all before it stays cached from one day to the next
                instructions = f"{instructions}\n{host.surroundings}".lstrip()
            task = prompt.task(host.envelope, arguments, host.shared) + self._toolbox.notes
        self._request = ModelRequest(
            agent=spec.name,
            goal=host.envelope.goal,
            conversation=host.conversation,
            instructions=instructions,
            messages=(*host.history, UserMessage(task)),
            tools=self._toolbox.specs,
            output=self._format.spec if self._format else None,
            max_output_tokens=spec.cap_for(host.model),
            settings=spec.settings,
        )
        self._given = arguments.get("input"), *(entry.value for entry in host.shared.values())

    async def run(self) -> Any:
        *history, task = self._request.messages
        assert isinstance(task, UserMessage)
        task = await self._host.attacher.with_files(task, self._given, self._host.recorded_turns > 0)
        self._request = replace(self._request, messages=(*history, task))
        await self._host.record(self._request.messages, is_whole=False)
        allowed = self._spec.max_turns
        turns = max(self._host.turns_before + allowed, self._host.recorded_turns)
        for turn in range(1, turns + 1):
            if turn <= self._host.turns_before + 1:
                self._bad_answers, self._warned_of_length = 0, False
            reply = await self._ask(is_last=turn == turns)
            if reply is None:
                continue
            if all(self._format and tool_call.name == FINAL_ANSWER for tool_call in reply.tool_calls):
                try:
                    answer = self._read_answer(reply)
                    if self._spec.judges is not None:
                        answer = await self._check_quotation(
                            answer, last=turn == turns or self._bad_answers == ANSWER_RETRIES
                        )
                    elif self._format and (citations := list(leaves_of(answer, Citation))):
                        self._sources(await self._host.readings()).check(citations)
                except BadValue as error:
                    await self._reject(reply, error)
                else:
                    await self._add(reply, [ToolMessage(c.id, c.name, "Accepted.") for c in reply.tool_calls])
                    return answer
            elif turn < turns:  # after the last turn nobody would read the results
                await self._host.record((*self._request.messages, reply), is_whole=False)
                await self._add(reply, await self._make_calls(reply.tool_calls))
        raise self._host.out_of_turns()

    async def _ask(self, is_last: bool) -> AssistantMessage | None:
        """The model's reply, or None if a judge was cut off and gets another turn."""
        response = await self._host.request(self._request, is_last)
        if response.finish == "length":
            if self._spec.is_brief and self._retry_after_cutoff(response.message):
                return None
            raise self._cut_off(response.usage.output if response.usage else None)
        if response.finish == "filtered":
            raise Halt("failed", "The provider withheld the answer. Reword the goal or use another model.")
        return response.message

    def _cut_off(self, tokens: int | None) -> Halt:
        cap = self._request.max_output_tokens
        # A replay compares this line, so it gives the recorded count and not today's cap.
        why = f"The answer was cut off at {tokens or cap:,} output tokens.\n"
        if tokens and tokens < cap - 16:  # a provider may stop a few tokens early
            why += f"That is short of its cap of {cap:,}, so the window is full or a lower cap applies. "
            why += "Ask for less, or shorten the input."
            return Halt("failed", why + ("" if self._host.model.window else " Set the model's `window`."))
        fix = Fix("output_cap", cap, "MiniAgent(..., settings={'max_tokens': N})")
        why += f"Ask for less, or raise the cap: {fix.text}"
        # Only code can change the cap of an agent that has its own.
        is_own = self._spec.model or "max_tokens" in self._spec.settings
        return Halt("failed", why, fix=None if is_own else fix)

    def _retry_after_cutoff(self, cut: AssistantMessage) -> bool:
        """More room for a judge that was reasoning, and one warning for one that rambled."""
        cap, reasoning_cap = (
            self._request.max_output_tokens,
            self._spec.cap_for(self._host.model, reasons=True),
        )
        visible = len(cut.text) + sum(len(call.arguments) for call in cut.tool_calls)
        # With fewer characters than tokens, the rest went on reasoning that the provider does not show.
        if cap < reasoning_cap and (cut.provider_data or visible < cap):
            self._request = replace(self._request, max_output_tokens=reasoning_cap)
        elif self._warned_of_length:
            return False
        else:
            self._warned_of_length = True
            self._extend(UserMessage(BE_BRIEF))  # the cut reply is left out, or a small model continues it
        return True

    def _extend(self, *messages: Message) -> None:
        self._request = replace(self._request, messages=self._request.messages + messages)

    async def _add(self, reply: AssistantMessage, answers: Sequence[Message]) -> None:
        self._extend(reply, *answers)
        await self._host.record(self._request.messages, is_whole=True)

    def _read_answer(self, reply: AssistantMessage) -> Any:
        if len(reply.tool_calls) > 1:
            raise BadValue("there was more than one")
        if self._format and reply.tool_calls:
            return self._format.from_arguments(reply.tool_calls[0].arguments)
        if not reply.text.strip():
            raise BadValue("it is empty")
        return self._format.from_text(reply.text) if self._format else reply.text

    def _sources(self, readings: Mapping[Claim, str]) -> Sources:
        return Sources(readings, self._request.messages, self._host.source_names)

    async def _check_quotation(self, verdict: Verdict, last: bool) -> Verdict:
        """A quotation that cannot be found goes back to the model. In the end it is dropped."""
        if verdict.stance == "unknown":
            return replace(verdict, quote="", source=None)
        readings, is_blind = await self._host.readings(), isinstance(self._spec, SourceJudge)
        sources = self._sources(readings)
        verdict = replace(verdict, quote=sources.as_meant(verdict.quote))
        try:
            facts = sources.facts_with(verdict.quote, None if is_blind else verdict.source)
            # It has none of its reader's exposure, so the reader's own words must not pass for the source's.
            if is_blind and verdict.stance == "for":
                facts = without_echoes(
                    {fact: readings[fact] for fact in facts}, verdict.quote, self._spec.judges or ""
                )
        except Ungrounded as error:
            if not last:
                raise BadValue(f"{error}, or answer unknown") from None
            verdict = replace(verdict, quote="", source=None)
            self._host.testify(verdict, {}, error.flaw)
            return verdict
        self._host.testify(verdict, {fact: readings[fact] for fact in facts}, None)
        return replace(verdict, source=facts[0].source)

    async def _reject(self, reply: AssistantMessage, error: BadValue) -> None:
        again = f"Call {FINAL_ANSWER} with a corrected one." if self._format else "Answer again."
        text = f"{prompt.NOT_ACCEPTED}: {prompt.quoted(str(error))}. {again}"
        answers = [
            ToolMessage(tool_call.id, tool_call.name, text, is_error=True) for tool_call in reply.tool_calls
        ]
        await self._add(reply, answers or [UserMessage(text)])
        self._bad_answers += 1
        if self._bad_answers > ANSWER_RETRIES:
            raise Halt(
                "failed",
                f"The model gave {self._bad_answers} unusable answers. The last: {error}\n"
                "Simplify the output type, or use a stronger model.",
            )

    async def _make_calls(self, tool_calls: Sequence[ToolCall]) -> list[ToolMessage]:
        """One result for every tool call, in order: providers refuse a conversation that lacks one."""
        calls: dict[int, Call[Any]] = {}
        answers: dict[int, tuple[str, bool]] = {}
        statements: dict[int, str] = {}
        resolved = list(tool_calls)
        for index, tool_call in enumerate(tool_calls):
            try:
                if self._format and tool_call.name == FINAL_ANSWER:
                    raise BadValue(f"Read the other results first, then call {FINAL_ANSWER} alone.")
                resolved[index] = self._toolbox.unwrapped(tool_call)
                if (found := self._toolbox.search_result(resolved[index])) is not None:
                    answers[index] = found, False
                elif statement := self._toolbox.statement_in(resolved[index]):
                    statements[index] = statement
                else:
                    calls[index] = self._toolbox.call_for(resolved[index], self._host.literal_turn)
            except BadValue as error:
                answers[index] = f"ERROR: {prompt.quoted(str(error))}", True
                self._toolbox.note_not_made(tool_call)
        keys = dict(zip(calls, self._repetition.begin_turn(calls.values()), strict=True))
        stuck = {
            index: calls[index]
            for index, key in keys.items()
            if self._repetition.is_stuck(key) and self._toolbox.may_have_effect(resolved[index])
        }
        ids = [tool_calls[index].id for index in calls]
        results = await self._host.gather(list(calls.values()), ids, stuck.values())
        judged: dict[str, tuple[int, str]] = {}
        for index, result in zip(calls, results, strict=True):
            text = self._toolbox.answer(resolved[index], calls[index], result, self._host.edits(result))
            text += "" if index in stuck else self._repetition.remark(keys[index], text)
            answers[index] = text, result.status != "ok"
            is_refused = result.status == "refused" and result.error.path == result.path
            if is_refused and not result.usage.calls and not self._host.had_started(result):
                self._toolbox.note_not_made(tool_calls[index])
            if resolved[index].name == SPAWN:
                judged |= {statement_key(each): (index, each) for each in _judged(calls[index], result)}
        for index, statement in judged.values():
            # The count is the second entry, which is kept if the result is shortened.
            first, *rest = entries(answers[index][0])
            lines = prompt.support_lines(self._host.support(statement))
            answers[index] = "\n".join([first, *lines, *rest]), answers[index][1]
        for index, statement in statements.items():  # last, so that what this turn has read is judged too
            answers[index] = "\n".join(prompt.support_lines(await self._host.verify(statement))), False
        values, attach = dict(zip(calls, results, strict=True)), self._host.attacher.with_files
        return [
            await attach(
                ToolMessage(tool_call.id, tool_call.name, *answers[index]),
                values.get(index),
                self._host.literal_turn,
            )
            for index, tool_call in enumerate(tool_calls)
        ]


def _judged(call: Call[Any], result: Result[Any]) -> list[str]:
    """The statements that a spawned agent, or any judge below it, was to judge."""
    if isinstance(call.target, AgentSpec) and call.target.judges is not None:
        return [call.target.judges]
    below = dict.fromkeys(claim.statement for claim in result.claims if claim.key and claim.model)
    return list(below)[: prompt.MAX_CLAIMS]
