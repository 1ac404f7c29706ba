"""One run, put together. This is the only module that lists the built-in middleware and bodies, in order."""

import os
from collections.abc import Awaitable, Sequence
from functools import cached_property, partial
from typing import Any

from actors.definitions.tool import Tool
from actors.definitions.toolset import Toolset, ToolsetMember
from actors.evidence.source_names import SourceNames
from supervisors.approval.middleware import Approval
from supervisors.approval.pending_inputs import PendingInputs
from supervisors.conversation.open_turns import OpenTurns
from supervisors.evidence.facts import Facts
from supervisors.evidence.writes import Writes
from supervisors.execution.actor_directory import ActorDirectory
from supervisors.execution.agent_host import run_agent
from supervisors.execution.file_order import FileOrder
from supervisors.execution.model_fallback import Fallback
from supervisors.execution.model_retry import Retry
from supervisors.execution.resume_order import Gates
from supervisors.execution.services import Services, Wiring
from supervisors.execution.skill import run_message, run_skill
from supervisors.execution.tool import call_function, resolve_member, run_tool
from supervisors.execution.user_middleware import UserLayers, check_with
from supervisors.influence.tracker import Influence
from supervisors.middleware import Middleware, overriding, wrapped
from supervisors.provenance.transcripts import Transcripts
from supervisors.replay.effect_guard import RepeatGuard, WriteAhead
from supervisors.replay.following_recorder import FollowingRecorder
from supervisors.replay.journal_recorder import JournalRecorder
from supervisors.replay.memory_recorder import MemoryRecorder
from supervisors.store import RunActive
from supervisors.tree import lifetime
from supervisors.tree.admission import check_arguments
from supervisors.tree.interruption import drain, halt, hold_deadlines
from supervisors.tree.invocation import Body, Invocation
from supervisors.tree.run_state import RunState
from supervisors.tree.submission import RunRequest, begin

DRAIN = 20.0  # the seconds that effects in flight get when a run is interrupted


class Supervisor:
    """With a `journal`, the run is durable and can wait for people."""

    def __init__(self, run_id: str, wiring: Wiring, journal: JournalRecorder | None = None) -> None:
        self.journal, self._wiring = journal, wiring
        self._recorder = recorder = journal or MemoryRecorder()
        history, recovered = journal.history if journal else None, recorder.recovered
        transcripts = recovered.transcripts if recovered else Transcripts()
        self._followed = journal.recording if isinstance(journal, FollowingRecorder) else None
        earlier = [*(self._followed.histories if self._followed else ()), *([history] if history else ())]
        folder = (history.began.folder if history else None) or os.getcwd()
        names = SourceNames(folder, {k: v for each in earlier for k, v in each.unpacker.sources.items()})
        self.state = run = RunState[Invocation](
            run_id, wiring.authority, recorder, wiring.observers, transcripts, names
        )
        self.inputs: PendingInputs | None = None
        self._turns: OpenTurns | None = None
        if journal is not None:
            assert wiring.conversations is not None
            self._turns = turns = OpenTurns(wiring.conversations, wiring.owner, self._writes)
            decisions = history.decisions.values() if history else ()
            self.inputs = turns.inputs = PendingInputs(run, journal.buffer.store, decisions, turns)
            run.watcher = self.inputs.recheck_idle
            if isinstance(journal, FollowingRecorder):
                journal.tell = self.inputs.tell
            journal.buffer.on_outage = partial(hold_deadlines, run)
            journal.buffer.on_failure = self._stop_unrecorded
        self._influence = Influence(
            (thing for each in earlier for thing in each.unpacker.objects),
            lambda: self._writes.misled is not None,
            self._plug_in,
        )
        self.services = run.services = Services(
            wiring, recorder, self.inputs, self._influence, self._model_layers, run_message, self._turns
        )
        if recovered is not None:
            self._prepare_actors()
        self._plug_in()

    def _plug_in(self) -> None:
        """It is done again if untrusted text turns out to be within reach."""
        run, middleware = self.state, self._wiring.middleware
        run.checks = [check_arguments] if run.authority.policy.conditions else []
        run.checks += [partial(check_with, each) for each in overriding("admit", middleware)]
        self._around_model = overriding("around_model", middleware)
        around_call = overriding("around_call", middleware)
        self._users = [UserLayers(around_call)] if around_call else []
        approval = []
        if (
            run.authority.may_hold
            or self._recorder.recovered
            or self._followed
            or self._influence.is_tracking
        ):
            twins = self._asks_about_twin
            approval = [Approval(self.inputs, self._recorder, self._influence, resolve_member, twins)]
        outer = [*approval, *self._users]
        self._tool_bodies: dict[tuple[bool, bool, bool], Body] = {}
        run.bodies = {
            "skill": wrapped(outer, run_skill),
            "message": wrapped(outer, run_message),
            "agent": wrapped(outer, run_agent),
            "tool": wrapped(approval, self._run_tool),
        }

    def _run_tool(self, node: Invocation) -> Awaitable[Any]:
        """Which layers a tool needs depends on the tool, and a toolset's are known only once it is asked."""
        tool = node.target
        assert isinstance(tool, Tool)
        if isinstance(tool, ToolsetMember | Toolset) and tool.name not in self._wiring.stand_ins:
            return self._run_member(node)
        sort = tool.has_effect, tool.read_only, tool.uses_files
        if sort not in self._tool_bodies:
            self._tool_bodies[sort] = self._tool_body(*sort)
        return self._tool_bodies[sort](node)

    async def _run_member(self, node: Invocation) -> Any:
        await resolve_member(node)
        return await self._run_tool(node)

    def _tool_body(self, has_effect: bool, read_only: bool, uses_files: bool) -> Body:
        order = [FileOrder()] if uses_files else []
        guard = [RepeatGuard(self._recorder, self.inputs, bool(self._users))] if has_effect else []
        turns = [self._turns] if self._turns is not None and not read_only else []
        write_ahead = [WriteAhead()] if self.journal is not None and not read_only else []
        influence = [self._influence] if self._influence.is_tracking else []
        in_slot = wrapped([self._facts, *influence, *write_ahead], call_function)
        return wrapped([*order, *self._users, *guard, *turns], partial(run_tool, in_slot))

    async def _asks_about_twin(self, node: Invocation) -> bool:
        return self._turns is not None and await self._turns.asks_about_twin(node)

    @cached_property
    def _writes(self) -> Writes:
        recovered = self._recorder.recovered
        return Writes([write for each in (self._followed, recovered) if each for write in each.writes])

    @cached_property
    def _facts(self) -> Facts:
        history = self.journal.history if self.journal else None
        old_sources = history.unpacker.sources if history and history.began.has_deps is None else ()
        return Facts(self._writes, old_sources)

    def _model_layers(self, agent: Invocation, fallback: Fallback) -> Sequence[Middleware]:
        return [*self._around_model, Retry(agent), *([fallback] if len(fallback.models) > 1 else [])]

    def _prepare_actors(self) -> None:
        inputs, run = self.inputs, self.state
        assert inputs is not None and self.journal is not None and self.journal.history is not None
        gates = Gates(run, inputs)
        self.services.actors = directory = ActorDirectory(gates, self._recorder.recovered)
        self.journal.history.unpacker.ref_to = directory.recorded_ref

        def watch(node: Invocation) -> None:
            inputs.recheck_idle(node)
            gates.recheck(node)

        run.watcher = watch

    def begin(self, request: RunRequest) -> None:
        exposure = self._influence.begin(request, self.state.authority.directory.values())
        begin(self.state, request, self._recorder.top, exposure)

    def interrupt(self, seconds: float) -> None:
        """Put the run away once the effects in flight have ended, or after so many seconds."""
        run, root = self.state, self.state.root.task
        is_ending = root.concluded or (root.stop_reason and (root.is_final or root.restart is None))
        if self.journal is None:
            lifetime.stop(run.root, "cancelled", "The run was stopped, and has no store.")
        elif not is_ending:
            drain(
                run, seconds, "interrupted", f"The run was interrupted, and can be resumed as {run.run_id}."
            )

    def _stop_unrecorded(self, error: Exception) -> None:
        run = self.state
        why = f"{error}\nThe run stopped before its next effect, and can be resumed as {run.run_id}."
        # If another process has the run, the store is there, and can be told what is in flight now.
        if isinstance(error, RunActive) and not run.root.task.stop_reason:
            drain(run, DRAIN, "failed", why)
        else:
            halt(run, "failed", why)

    async def close(self) -> None:
        """Call it once the run has ended, or if it never began."""
        if self.journal is not None and self.inputs is not None and self._turns is not None:
            self.inputs.close()
            await self._turns.close()
            await self.journal.buffer.close()
