"""An effect happens once: when a person is asked about one, and what is on disk before it starts."""

import itertools
import re
from collections.abc import Callable
from typing import Any

import anyio
import msgspec
from msgspec import Struct

from actors.calls.result import Halt
from actors.definitions.tool import Tool
from actors.values.copying import BadValue, recopied
from supervisors.approval.pending_inputs import PendingInputs, rejection
from supervisors.journal.class_lookup import Unreadable
from supervisors.middleware import CallInfo, Middleware, Proceed, invocation_of
from supervisors.replay.call_record import CallRecord, record_of
from supervisors.replay.identity import likeness
from supervisors.replay.lookup import displaced_by, settle
from supervisors.replay.memory_recorder import MemoryRecorder
from supervisors.tree.invocation import Invocation
from supervisors.tree.waiting import resolve, when_quiet

REPEAT = "-d"  # ends the id of an item that asks whether a call repeats an effect
TWIN = re.compile(r"-t[0-9a-f]*$")  # and of one that asks whether it repeats that of another turn
_RUN_IT = object()


class ToolRun(Struct):
    """What the layers around one tool call tell each other, in its `state`."""

    value: Any = _RUN_IT  # its result, if that is known and so the tool must not run
    settles: CallRecord | None = None  # an earlier effect, which a person has now accounted for
    on_record: bool = False  # `value` is what this very call returned before
    awaits_store: bool = False  # its start is being written, so it has not run
    invoke: tuple[Callable[[], Any], bool] | None = (
        None  # its function with its arguments, and if that is async
    )

    @property
    def is_known(self) -> bool:
        return self.value is not _RUN_IT


class EffectStarting(Struct):
    settles: CallRecord | None


class EffectReturned(Struct):
    """An effect's own result, before users' middleware has seen it."""

    value: Any


class RepeatGuard(Middleware):
    """Asks a person about an effect that may have happened already.

    With `keeps_outcomes`, it also records the outcome at once, since what wraps it may yet fail.
    """

    def __init__(self, recorder: MemoryRecorder, inputs: PendingInputs | None, keeps_outcomes: bool) -> None:
        self._recorder, self._inputs, self._keeps_outcomes = recorder, inputs, keeps_outcomes

    async def around_call(self, call: CallInfo, proceed: Proceed) -> Any:
        node = invocation_of(call)
        record, tool = record_of(node), node.target
        assert isinstance(tool, Tool)
        if record is None and not node.for_a_model:
            return await proceed()
        same = likeness(tool, node.arguments, None)
        happened = False

        def remember(_: Invocation) -> None:
            if node.task.effect_in_doubt or (happened and node.result and node.result.status != "ok"):
                self._recorder.unsettled[same] = record

        node.on_end(remember)
        run = node.state = await self._check(node, tool, record, same)
        happened = run.is_known
        value = await proceed()
        happened = True
        if record is not None:
            record.note_effect(tool.name)
        if self._keeps_outcomes and record is not None and not (run.on_record or node.task.effect_in_doubt):
            _keep_outcome(node, value)
            await self._recorder.flushed()
        return value

    async def _check(
        self, node: Invocation, tool: Tool[..., Any], record: CallRecord | None, same: str
    ) -> ToolRun:
        unsettled, skipped = self._recorder.unsettled, self._recorder.skipped
        if record is not None:
            record.ran_as = same
            if not record.edit:
                record.likeness = same
            effect = record.effect
            if effect.in_doubt or record.succeeded or effect.read_outcome or effect.remote_task:
                run = await self._check_its_own(node, tool, record)
                unsettled.pop(same, None)
                return run
        if same in unsettled and node.for_a_model:
            problem = f"{tool.name!r} was called with these arguments before, and its outcome is unknown."
            value = await self._ask_about_repeat(node, tool, problem, "Find out whether it happened")
            return ToolRun(value, unsettled.pop(same, None))
        if record is None:
            return ToolRun()
        earlier = await self._displaced(node, record, tool.name) or skipped.get(same)
        if earlier is None and not record.effect.questioned:
            return ToolRun()
        problem = (
            f"{earlier.tool if earlier else tool.name!r} already had an effect here that is not being asked "
            "for again, so this could be the same effect twice."
        )
        fix = "Make ids and times in a tool, whose result is recorded"
        value = await self._ask_about_repeat(node, tool, problem, fix)
        # An approval says only that this call is new. The earlier effect may still come back in another.
        if value is _RUN_IT or earlier is None:
            return ToolRun(value)
        settle(earlier)
        skipped.pop(same, None)
        return ToolRun(value, earlier)

    async def _check_its_own(self, node: Invocation, tool: Tool[..., Any], record: CallRecord) -> ToolRun:
        cause = (
            "its outcome is unknown"
            if record.effect.in_doubt
            else "its recorded result no longer fits the code"
        )
        if record.effect.read_outcome is not None and not record.effect.in_doubt:
            try:
                return ToolRun(tool.checked(record.effect.read_outcome()), on_record=True)
            except (Unreadable, BadValue):
                pass
        elif (
            record.effect.remote_task is not None and not record.succeeded
        ):  # its agent knows what became of it
            record.effect.in_doubt = False
            return ToolRun()
        question = f"{tool.name!r} had started, but {cause}. Did it happen?"
        value = await ask_about_effect(self._inputs, node, tool, own_suffix(record), question)
        record.effect.in_doubt, record.effect.read_outcome = False, None
        return ToolRun(value)

    async def _displaced(self, node: Invocation, record: CallRecord, tool: str) -> CallRecord | None:
        any_tool = self._recorder.recovered is not None
        if displaced_by(record, tool, any_tool) is None:
            return None
        # The skill's other tasks may still be going through their recorded calls.
        quiet = node.run.loop.create_future()
        when_quiet(node.run, lambda: resolve(quiet))
        await quiet
        return displaced_by(record, tool, any_tool)

    async def _ask_about_repeat(self, node: Invocation, tool: Tool[..., Any], problem: str, fix: str) -> Any:
        if self._inputs is None:
            raise Halt("failed", f"{problem}\n{fix}, or mark this tool idempotent=True.")
        return await ask_about_effect(self._inputs, node, tool, REPEAT, f"{problem} Has it happened already?")


class WriteAhead(Middleware):
    """The start of an effect is on disk before it happens, so that a crash can never hide one."""

    async def around_call(self, call: CallInfo, proceed: Proceed) -> Any:
        node = invocation_of(call)
        run, tool = node.run, node.target
        assert isinstance(tool, Tool)
        if tool.has_effect and not node.state.on_record:
            if run.draining:
                await anyio.sleep_forever()
            run.must_finish.add(node)
            node.record.effect.starts += 1
            run.recorder.record(node, EffectStarting(node.state.settles))
            node.on_end(run.release)
            if node.state.is_known:  # a person has given its result, which stands however this call ends
                _keep_outcome(node, node.state.value)
        node.state.awaits_store = True
        # So is a write to a source, or it could be read back as a fact after a loss of power.
        await run.recorder.flushed(sync=tool.has_effect or bool(tool.source) or tool.changes_files)
        if not run.recorder.is_open:
            raise Halt("failed", "The run could not be recorded, so this tool did not run.")
        node.state.awaits_store = False
        return await proceed()


def _keep_outcome(node: Invocation, value: Any) -> None:
    kept = recopied(value)
    node.record.effect.read_outcome = lambda: recopied(kept)
    node.state.on_record = True
    node.run.recorder.record(node, EffectReturned(value))


async def ask_about_effect(
    inputs: PendingInputs | None, node: Invocation, tool: Tool[..., Any], suffix: str, question: str
) -> Any:
    """The result that a person says the effect had, or `_RUN_IT`."""
    assert inputs is not None
    choices, problem = " Answer with its result if so, approve to run it, or reject to fail the call.", ""
    for number in itertools.count():
        item = suffix + f"-{number}" * (number > 0)
        decision = await inputs.ask(node, "effect", item, question + problem + choices)
        if decision.action == "approve":
            return _RUN_IT
        if decision.action != "answer":
            break
        try:
            return _result_from(decision.text, tool)
        except BadValue as error:
            problem = f" The last answer did not fit. {error}"
    raise rejection(node, decision)


def own_suffix(record: CallRecord) -> str:
    """Ends the id of the item that asks how this effect's last start ended."""
    return f"-e{record.effect.starts}"


def _result_from(text: str, tool: Tool[..., Any]) -> Any:
    """JSON if that fits the tool's return type, and otherwise the text itself."""
    if tool.signature.hints.get("return") is type(None):
        return None
    try:
        return tool.checked(msgspec.json.decode(text))
    except ValueError:
        return tool.checked(text)
