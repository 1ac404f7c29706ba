"""The recorder of a run with a store. It alone writes the journal of a run that is under way."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from actors.calls.call import Call
from actors.calls.edit import Edit
from actors.calls.result import Error, Ok, Pending, Result
from actors.definitions.mini_agent import AgentSpec
from actors.definitions.tool import Tool
from actors.evidence.source_names import Source
from actors.model.messages import UserMessage
from actors.model.protocol import TokenUsage
from actors.values.copying import BadValue
from actors.values.ids import CallId
from actors.values.masking import masked
from supervisors.approval.pending_inputs import InputClosed, item_id
from supervisors.events import CallEdited, ClaimMade, Compacted
from supervisors.evidence.writes import Period, Write
from supervisors.journal import entries
from supervisors.journal.history import History
from supervisors.journal.packing import Packer, stored_error
from supervisors.journal.write_buffer import WriteBuffer
from supervisors.policy.authority import Directory
from supervisors.provenance.transcripts import after
from supervisors.replay.call_record import CallRecord, Compaction, Reply, record_of
from supervisors.replay.effect_guard import EffectReturned, EffectStarting, own_suffix
from supervisors.replay.identity import context_key, exact_key, likeness
from supervisors.replay.lookup import recognise
from supervisors.replay.memory_recorder import MemoryRecorder, history_digest
from supervisors.replay.progress import Tracker
from supervisors.replay.recovered import Recovered
from supervisors.replay.root_call import describe
from supervisors.store import Store
from supervisors.tree.envelopes import envelope_for
from supervisors.tree.invocation import Invocation
from supervisors.tree.submission import RunRequest

_LONGEST_FAULT = 500


class Charge(Struct):
    """What one try at a model request cost, or all that a remote agent spent."""

    name: str
    usage: TokenUsage
    cost: float | None
    started: float
    error: str | None = None
    calls: int = 0
    instructions: str = ""
    fault: str = ""


class RemoteTask(Struct):
    """A remote agent has taken a call as this task. With None, the task has ended without a result."""

    task: str | None


class Listing(Struct):
    """What a toolset has offered to a MiniAgent."""

    toolset: str
    tools: Mapping[str, Tool[..., Any]]


class JournalRecorder(MemoryRecorder):
    durable = True

    def __init__(
        self, store: Store, run_id: str, history: History | None = None, recovered: Recovered | None = None
    ) -> None:
        super().__init__(recovered)
        self.top = recovered.top if recovered else CallRecord(None, "", 0)
        self.history = history
        self.buffer = WriteBuffer(store, run_id)
        self._add = self.buffer.add
        self._is_halting = False  # from the halt until the root has ended
        define = self._add_even_if_halted
        self._packer = (
            Packer(define, history.unpacker.objects, history.definitions) if history else Packer(define)
        )
        self._waiting: set[str] = set()
        self._instructions: dict[str, entries.ObjectId] = {}
        self._listed = (
            {e.toolset for e in history.entries if isinstance(e, entries.Listed)} if history else set()
        )
        self.unrecorded: dict[str, Any] = {}
        """By pending item: the results of effects that ended after the journal had failed."""
        # What the journal has already, so that a resume writes only what is new.
        self._claimed = {entry.claim for _, entry in history.claimed} if history else set()
        self._asked = {item for item in history.asked if history.waiting(item)} if history else set()
        self._suspended_on = dict(history.suspended_on) if history else {}
        if history is not None:
            self._add(entries.Resumed(time.time()))

    @property
    def is_open(self) -> bool:
        return not self.buffer.sealed

    def _add_even_if_halted(self, entry: entries.Line) -> None:
        """For what a resume must know though the run is being put away, and the values that it refers to."""
        if self._is_halting and not self.buffer.failure:
            with self.buffer.unsealed():
                self._add(entry)
        else:
            self._add(entry)

    def first_chunk(self, request: RunRequest, origin: Mapping[str, Any], directory: Directory) -> bytes:
        """What a new run is created with."""
        self._add(describe(request, origin, self._packer, directory))
        return self.buffer.take()

    def expect(self, parent: Invocation, calls: Sequence[Call[Any]]) -> None:
        """A new MiniAgent must not be taken for a recorded one that comes later in the same gather."""
        if self.recovered is None or not parent.record.children:
            return
        parent.record.matching.reserved = keys = set[str]()
        for call in calls:
            if isinstance(target := call.target, AgentSpec):
                with suppress(BadValue):
                    arguments = target.signature.accept(call.args, call.kwargs)
                    envelope, _ = envelope_for(parent, call, target)
                    keys.add(exact_key(target, arguments, envelope, history_digest(parent, target)))

    def _new(self, node: Invocation, above: CallRecord, key: str, history: str) -> CallRecord:
        """Its key may be new only because the code has changed since the journal was written."""
        target, is_tool = node.target, node.kind == "tool"
        context = None if is_tool else context_key(target, node.envelope, history)
        # Only their order tells MiniAgents with one goal apart, and a skill's own tasks keep no order.
        in_order = node.parent is not None and asyncio.current_task() is node.parent.task.handle
        if self.recovered is not None and (in_order or not isinstance(target, AgentSpec)):
            goal = None if is_tool else node.envelope.goal
            recognise(above, key, target.name, partial(likeness, target, node.arguments, goal), context)
        record = super()._new(node, above, key, history)
        record.context = context
        return record

    def started(self, node: Invocation) -> None:
        envelope, record, packer = node.envelope, record_of(node), self._packer
        assert node.parent is not None and node.task.started_at is not None
        if record is not None and record.id is not None:
            return  # it is carried on, and the journal has its start
        # The journal has the goal that its caller started with, which an edit may have changed.
        inherits = envelope.goal == envelope.caller_goal and node.parent.id not in self.edits
        line = entries.Started(
            id=node.id,
            kind=node.kind,
            name=envelope.path[-1],
            depth=envelope.depth,
            time=node.task.started_at,
            goal=None if inherits else envelope.goal,
            arguments={name: packer.value(value) for name, value in node.arguments.items()},
            admitted=node in node.parent.children,
            judges=node.target.judges if isinstance(node.target, AgentSpec) else None,
            follows=self._followed(node),
        )
        if record is not None:
            line.place, line.key, line.suspect = record.number, record.key, record.suspect
            line.context = record.context
        if line.admitted and record is not None and record.sent_to is not None:
            line.delivery = entries.Delivery(
                *record.sent_to,
                (envelope.root_goal, envelope.caller_goal, envelope.goal),
                [(constraint.text, constraint.author) for constraint in envelope.constraints],
                {key: packer.ref(entry) for key, entry in envelope.shared.items()},
                packer.optional(envelope.exposure),
                envelope.presumed,
                envelope.blind,
            )
        self._add(line)

    def _followed(self, node: Invocation) -> CallId:
        return ()

    def tracker_for(self, message: Invocation) -> Tracker:
        return Tracker()

    def stopping(self, node: Invocation) -> None:
        if isinstance(node.state, Tracker):
            node.state.note_stop()
        task = node.task
        if task.stop_reason and task.started_at is not None and task.concluded is None:
            self._add(entries.Stopped(node.id, task.stop_reason.status))

    def restarted(self, node: Invocation, error: Error) -> None:
        super().restarted(node, error)
        packer, seen = self._packer, node.provenance()
        exposures = packer.optional(seen.exposure), packer.optional(seen.below)
        line = entries.Restarted(
            node.id, time.time(), stored_error(error), *exposures, tuple(map(packer.ref, seen.claims))
        )
        line.in_doubt = node.record.effect.in_doubt
        if isinstance(node.state, Tracker):
            line.cut_after, line.progress = node.state.how_far(node.task.stop_reason is not None, False)
        else:
            line.missed = node.kind == "message"
        self._add(line)

    def ended(self, node: Invocation, result: Result[Any]) -> None:
        super().ended(node, result)
        buffer, is_root = self.buffer, len(node.id) == 1
        if not buffer.sealed:
            line = self._ending(node, result)
            buffer.seal(result.status, line) if is_root else self._add(line)
        elif is_root:
            self._is_halting = False
        elif node in node.run.must_finish and (result.status == "ok" or node.state.awaits_store):
            # It finished, or never ran, as the run was being put away. A known outcome is never thrown away.
            self._add_even_if_halted(self._ending(node, result))

    def _ending(self, node: Invocation, result: Result[Any]) -> entries.Ended:
        assert node.parent is not None
        task = node.task
        stopped = task.stop_reason is not None and result.status != "ok"
        # Whoever stopped it will decide afresh on a resume, unless that is on record too.
        by_itself = result.status != "cancelled" and not node.parent.task.stop_reason
        # An interruption may have held back the calls of its clean-up.
        was_held_up = node.run.draining and node.kind != "tool"
        is_final = not stopped or len(node.id) == 1 or (by_itself and not was_held_up)
        if base := node.run.transcripts.base_of(result.messages):
            result = replace(result, messages=after(base, result.messages))
        line = entries.Ended(self._packer.result(result), time.time(), is_final, task.unknown_outcomes)
        line.continues = self._packer.ref(base.result.messages[-1]) if base else None
        if isinstance(node.state, Tracker):
            line.handled = True
            line.cut_after, line.progress = node.state.how_far(stopped, task.abandoned)
        return line

    def record(self, node: Invocation, happening: object) -> None:
        add, packer, now = self._add, self._packer, time.time()
        match happening:
            case Charge(name, usage, cost, started, error, calls, instructions, fault):
                shown = self._stored_once(instructions), masked(fault)[:_LONGEST_FAULT]
                self._add_even_if_halted(
                    entries.Spent(node.id, name, usage, cost, started, now, error, calls, *shown)
                )
            case Reply(response, cut_by, is_last, _, prompt):
                cut = (cut_by.rule, cut_by.message) if cut_by else None
                message = packer.ref(response.message)
                add(
                    entries.Replied(
                        node.id, "", message, response.usage, response.finish, cut, is_last, prompt
                    )
                )
            case Listing(toolset, tools):
                if toolset not in self._listed:
                    self._listed.add(toolset)
                    add(entries.Listed(toolset, list(map(_listed, tools.values()))))
            case entries.Joined():
                add(happening)
            case (Compaction(cuts, notes, length), Compacted() as event):
                line = entries.Cut(
                    node.id,
                    event.time,
                    length,
                    (event.tokens_before, event.tokens_after),
                    cuts.stubbed,
                    cuts.shortened,
                    cuts.summarised,
                )
                line.summary = None if event.summary is None else (notes, cuts.summary)
                add(line)
            case EffectStarting(settles):
                add(entries.Effect(node.id, settles.number if settles else None))
                node.on_end(self._keep_if_unrecorded)
            case EffectReturned(value):
                self._add_even_if_halted(entries.Returned(node.id, packer.value(value)))
            case RemoteTask(task):
                node.record.effect.note_remote_task(task)
                add(entries.Delegated(node.id, task))
            case Write(source, digest, path, exposure):
                add(entries.Wrote(source, digest, path, packer.optional(exposure)))
            case Period(path, exposure, start, end):
                add(entries.Ran(path, packer.optional(exposure), start, end))
            case Source(name, str(file)):
                add(entries.Named(name, file))
            case ClaimMade(claim=claim, support=support):
                if (number := packer.ref(claim)) not in self._claimed:
                    add(entries.Claimed(number, now, packer.value(support)))
            case Pending(item, kind, _, goals, question):
                if item not in self._asked or not self._waiting:  # the first also writes the run's status
                    edit = dict(node.record.edit) if node.record else {}
                    add(entries.Asked(item, node.id, kind, goals, question, now, self._defaults(node), edit))
                self._waiting.add(item)
                self.buffer.set_status("needs_input")
            case CallEdited(arguments=changes):
                self._edited(node, Edit(node.envelope.path, changes))
            case InputClosed(item, decided):
                self._waiting.discard(item)
                self.buffer.set_status("needs_input" if self._waiting else "running")
                if decided:
                    add(entries.Resumed(now))
            case _:
                raise TypeError(f"The journal has no entry for a {type(happening).__name__}.")

    def _stored_once(self, instructions: str) -> entries.ObjectId | None:
        """Many agents share their instructions, which may hold all of a project's rules."""
        if instructions and instructions not in self._instructions:
            self._instructions[instructions] = self._packer.ref(UserMessage(masked(instructions)))
        return self._instructions.get(instructions)

    def _edited(self, node: Invocation, edit: Edit) -> None:
        """It comes before the call's arguments are changed."""
        record: CallRecord = node.record
        if not record.edit and node.kind == "tool":
            record.likeness = likeness(node.target, node.arguments, None)
        if self.edits.get(node.id) != edit:
            self.edits[node.id], record.edit = edit, edit.arguments
            self._add(entries.Edited(node.id, time.time(), dict(edit.arguments)))

    def _keep_if_unrecorded(self, effect: Invocation) -> None:
        if self.buffer.failure and isinstance(effect.result, Ok):
            self.unrecorded[item_id(effect, own_suffix(effect.record))] = effect.result.value

    async def flushed(self, sync: bool = False) -> None:
        await self.buffer.written(sync)

    def halted(self, pending: tuple[Pending, ...]) -> None:
        line = entries.Suspended(time.time(), [])
        if waiting := dict.fromkeys(item.id for item in pending):
            line.pending = [item for item in waiting if item not in self._suspended_on]
            line.gone = [item for item in self._suspended_on if item not in waiting]
        self._is_halting = not self.buffer.sealed
        self.buffer.seal("needs_input" if pending else "interrupted", line)

    def earlier_question(self, node: Invocation) -> str | None:
        record = record_of(node)
        return record.earlier.held[-1].question if record and record.earlier.held else None

    def approval_version(self, node: Invocation) -> int:
        defaults, earlier = self._defaults(node), [each.defaults for each in node.record.earlier.held]
        return earlier.index(defaults) if defaults in earlier else len(earlier)

    def question_of(self, item: str) -> str | None:
        asked = self.history.asked.get(item) if self.history else None
        return asked.question if asked else None

    def _defaults(self, node: Invocation) -> dict[str, entries.Packed]:
        """Those of the call as it was made, which an edit leaves the same."""
        signature = node.target.signature
        defaults = signature.defaults_beside(signature.named(node.call.args, node.call.kwargs))
        return {name: self._packer.value(value) for name, value in defaults.items()}


def _listed(tool: Tool[..., Any]) -> entries.ListedTool:
    return entries.ListedTool(
        tool.name, tool.description, tool.signature.schema, tool.has_effect, tool.evidence, tool.notes
    )
