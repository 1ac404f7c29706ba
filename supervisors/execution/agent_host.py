"""A MiniAgent's body, and what its loop gets from the supervisor: a model, calls and a record."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from msgspec.structs import replace

from actors.agent.attachments import Attacher
from actors.agent.loop import AgentLoop
from actors.agent.output import answer_format
from actors.agent.prompt import quoted, surroundings
from actors.agent.repetition import REFUSE_AT
from actors.agent.toolbox import Toolbox
from actors.calls.call import Call
from actors.calls.edit import Edit
from actors.calls.result import Fix, Halt, Result
from actors.calls.snapshot import SharedEntry
from actors.definitions.judge import SourceJudge
from actors.definitions.mini_agent import AgentSkill, AgentSpec, Spawn
from actors.definitions.skill import ActorDefinition, Definition
from actors.definitions.tool import folder_of
from actors.definitions.toolset import Toolset, ToolsetMember
from actors.evidence.claims import Claim, Kind, Verdict, key_of
from actors.evidence.exposure import only, without_sources
from actors.evidence.support import Support
from actors.model.messages import Message
from actors.model.protocol import ModelError, ModelRequest, ModelResponse
from actors.values.encoding import to_json
from actors.values.fingerprint import key_from
from actors.values.ids import dotted
from supervisors.approval.middleware import ASK_USER
from supervisors.conversation.turn import Turn
from supervisors.evidence.claims import assert_claim
from supervisors.evidence.readings import Readings
from supervisors.evidence.tallies import count_support
from supervisors.execution.abilities import may_ask, within_bans
from supervisors.execution.model_retry import OutOfPatience
from supervisors.execution.model_session import ModelSession
from supervisors.execution.services import services_of
from supervisors.execution.verification import Panel, Verification
from supervisors.policy.authority import is_glob
from supervisors.policy.policy import Policy
from supervisors.policy.refusal import Refusal
from supervisors.replay.call_record import record_of
from supervisors.replay.journal_recorder import Listing
from supervisors.tree.batch import Batch
from supervisors.tree.invocation import Invocation

_REPEATED = Refusal(
    "cycle",
    f"This call has an effect, and was made {REFUSE_AT - 1} times in a row with the same result.\n"
    "Do something else, or answer. If the tool only reads, mark it read_only=True.",
)


async def run_agent(node: Invocation) -> Any:
    by_model = node.parent is not None and isinstance(node.parent.target, AgentSpec | AgentSkill)
    spec = (
        node.target.spec(node.arguments.get("task", ""), by_model)
        if isinstance(node.target, AgentSkill)
        else node.target
    )
    assert isinstance(spec, AgentSpec)
    if node is node.run.root and isinstance(node.target, AgentSkill):
        spec.conversation = services_of(node).wiring.skill_turn
    spec = within_bans(node, spec)
    if spec.conversation is None:
        return await _run(node, spec, None)
    if (turns := services_of(node).turns) is None:
        fix = 'Pass Orchestrator(store="runs.db") or store=":memory:"'
        raise Halt("failed", f"MiniAgent(conversation=) needs a store.\n{fix}")
    return await turns.take(node, spec.conversation, partial(_run, node, spec))


async def _run(node: Invocation, spec: AgentSpec, turn: Turn | None) -> Any:
    try:
        host = AgentHost(node, spec, turn)
        await host.prepare()
        return await AgentLoop(host, spec, node.arguments).run()
    except OutOfPatience as error:
        raise Halt("failed", str(error)) from error.__cause__
    except ModelError as error:
        raise Halt("failed", str(error)) from error


def _wholly_denied(name: str, policy: Policy) -> bool:
    """A glob within a toolset is, if a denial covers whatever follows its fixed start."""
    if not is_glob(name):
        return policy.denial(name) is not None
    start = name[: min(name.index(mark) for mark in "*?[" if mark in name)]
    return any(glob == name or (glob.endswith("*") and fnmatchcase(start, glob)) for glob in policy.deny)


class AgentHost:
    def __init__(self, node: Invocation, spec: AgentSpec, turn: Turn | None) -> None:
        self._node, self._turn = node, turn
        self.history = turn.history if turn else spec.history
        node.provenance().messages = spec.history
        self._services = services = services_of(node)
        self._spec, self._models = spec, services.wiring.models_for(spec.model)
        self.model = self._models[0]
        self._quotes = spec.judges is not None or (
            spec.output is not str and answer_format(spec.output).has_citations
        )
        self.attacher = Attacher(self._models, self._quotes)
        self.envelope = node.envelope
        if turn and isinstance(node.target, AgentSkill):  # later turns must see which skill answered
            asked = f"/{spec.name} {node.arguments.get('task', '')}".rstrip()
            self.envelope = replace(node.envelope, goal=asked)
        self.source_names = node.run.source_names
        self.conversation = f"{node.run.run_id}/{dotted(node.id)}"
        # The snapshot may be large or private, so a model sees only the entries that its call names.
        options = node.call.opts
        named = (*(options.only or ()), *options.shared)
        self.shared: Mapping[str, SharedEntry] = {
            key: node.read(node.shared[key]) for key in named if key in node.shared
        }
        record = record_of(node)
        # A lower limit must not drop calls that have begun, so the turn that reads their results is allowed.
        self.recorded_turns = len(record.turns.replies) + record.turns.under_way if record else 0
        self.turns_before = record.turns.before_retry if record else 0
        self._notice = ""
        self._prompt: tuple[str, str] | None = None
        # They are no part of the spec, so an edit to them leaves each call the same call on a resume.
        self._rules = "" if isinstance(spec, SourceJudge) else services.wiring.project_rules
        self.literal_turn = False
        self._replied_by: str | None = None
        self._statement = spec.judges
        self._readings = Readings()
        if isinstance(spec, SourceJudge):
            # It gets the source alone, without what the call that read it had seen.
            seen = node.provenance()
            seen.knows().unread.append(spec.facts)
            for fact in spec.facts:
                seen.receive(only(fact.source or "", fact.content if fact.identifies else None))
                seen.receive(without_sources(fact.exposure))
            for page in spec.pages:
                seen.receive(only(page))

    async def prepare(self) -> None:
        """Load the model, and find out what the toolsets within reach have to offer."""
        for model in self._models:
            await model.prepare()
        shared = (found for entry in self.shared.values() for found in entry.found)
        if self._quotes:
            self._readings.keep([*self._node.provenance().handed, *shared])
        run, grants = self._node.run, self._node.lineage[-1]
        policy = run.authority.policy
        offered: dict[str, Definition] = {}
        toolsets: dict[Toolset, None] = {}
        for name in sorted(name for name in grants.direct if not _wholly_denied(name, policy)):
            found = run.authority.find(name)
            if isinstance(found, ToolsetMember | Toolset):
                toolsets[found.toolset if isinstance(found, ToolsetMember) else found] = None
            elif found is not None and not isinstance(found, ActorDefinition):
                offered[name] = found
        failures: dict[Toolset, Exception] = {}
        for toolset in toolsets:
            try:
                tools = await self._services.wiring.tools_of(toolset)
            except Exception as error:
                failures[toolset] = error
            else:
                run.recorder.record(self._node, Listing(toolset.name, tools))
                offered |= {n: tool for n, tool in tools.items() if grants.lists(n) and not policy.denial(n)}
        if failures and not offered:
            raise next(iter(failures.values()))
        self._go_without(failures)
        own: dict[str, Definition] = {t.name: t for t in grants.own if not policy.denial(t.name)}
        if may_ask(self._node, self._spec):
            offered.setdefault(ASK_USER.name, ASK_USER)
        others = (each for name, each in offered.items() if name not in own)
        self.toolbox = Toolbox(self._spec, [*own.values(), *others])
        self.surroundings = self._surroundings(offered.values())
        self._session = ModelSession(self._node, self._spec, self._models, self.toolbox, self._turn)

    def _surroundings(self, offered: Iterable[Definition]) -> str:
        """A program's own MiniAgent with no file tools is told nothing that its author did not write."""
        wiring = self._services.wiring
        folder = (None if wiring.hides_folders else folder_of(offered)) or wiring.folder
        return surroundings(self._services.today, folder) if folder or self._spec.reports_partial else ""

    def _go_without(self, failures: Mapping[Toolset, Exception]) -> None:
        """The cause may hold a server's own output, so only the operator hears it, once in a run."""
        for toolset, error in failures.items():
            self._notice += f"\nThe tools {quoted(toolset.name)} are unavailable. Say so if you need them."
            if toolset not in (reported := self._services.unavailable):
                reported.add(toolset)
                cause = " ".join(str(error).split())
                logging.getLogger("orchestrator").warning("Going on without %s: %r", toolset.name, cause)

    async def request(self, request: ModelRequest, is_last: bool) -> ModelResponse:
        self._prompt = self._prompt or self._digests(request)
        if self._rules or self._notice:
            request = replace(request, instructions=self._rules + request.instructions + self._notice)
        reply = await self._session.request(request, self._no_turns_left() if is_last else None, self._prompt)
        self.literal_turn, self._replied_by = reply.literal, reply.model
        return reply.response

    def _digests(self, request: ModelRequest) -> tuple[str, str]:
        """For a replay to compare. They leave out the date and the folder, which are not the code's doing."""
        if not self._node.run.recorder.durable:
            return "", ""
        instructions = self._rules + request.instructions.removesuffix(self.surroundings).strip()
        return key_from(instructions), key_from(to_json([request.tools, request.output]))

    def _no_turns_left(self) -> Refusal:
        allowed = self._spec.max_turns
        fix = Fix("max_turns", allowed, f"MiniAgent(..., max_turns={allowed * 2})")
        return Refusal("max_turns", f"The model gave no answer in max_turns={allowed}.", fix)

    def out_of_turns(self) -> Exception:
        return self._no_turns_left().halt()

    async def gather(
        self, calls: Sequence[Call[Any]], tool_call_ids: Sequence[str], stuck: Collection[Call[Any]]
    ) -> Sequence[Result[Any]]:
        refusals = (_REPEATED if any(call is each for each in stuck) else None for call in calls)
        results = await Batch(self._node).results(calls, list(zip(tool_call_ids, refusals, strict=True)))
        if self._quotes:
            self._readings.keep(results)
        return results

    def had_started(self, result: Result[Any]) -> bool:
        calls = record.each_child() if (record := record_of(self._node)) else ()
        return any(each.id == result.id and each.effect.starts for each in calls)

    def edits(self, result: Result[Any]) -> Sequence[Edit]:
        depth = len(result.id)
        return [edit for call, edit in self._services.recorder.edits.items() if call[:depth] == result.id]

    async def readings(self) -> Mapping[Claim, str]:
        if isinstance(self._spec, SourceJudge):
            return self._spec.facts
        return {fact: await self._readings.text(fact) for fact in self._node.provenance().knows().about(None)}

    def testify(self, verdict: Verdict, cites: Mapping[Claim, str], flaw: str | None) -> None:
        assert self._statement is not None
        fields: dict[str, Any] = {
            "model": self._replied_by or self._session.fallback.current.name,
            "quote": verdict.quote or None,
            "flaw": flaw,
            "text": "\n".join(text for fact, text in cites.items() if len(text) > len(fact.document)),
        }
        if isinstance(self._spec, SourceJudge):  # nobody could tell it anything, so nothing is taken on trust
            fields |= {"blind": None, "circular": None}
        assert_claim(self._node, self._statement, Kind.INFERENCE, cites, verdict.stance == "for", **fields)

    async def verify(self, statement: str) -> Support:
        spec = self._spec
        spawn = spec.can_spawn if isinstance(spec.can_spawn, Spawn) else Spawn()
        settings = {} if spawn.model else spec.settings
        panel = Panel(model=spawn.model or spec.model, settings=settings, limits=spawn.limits)
        return await Verification(self._node, statement, panel).of(None)

    def support(self, statement: str) -> Support:
        return count_support(self._node.provenance().knows(), statement, key_of(statement))[0]

    async def record(self, messages: tuple[Message, ...], is_whole: bool) -> None:
        if self._turn is not None:
            if is_whole:  # a refusal may not be in the journal yet, and a resume must not decide it afresh
                await self._node.run.recorder.flushed()
            # Its result has only this turn, or the runs' journals would hold the conversation over and over.
            messages = messages[len(self.history) :]
            await self._turn.keep(messages, self._session.compaction)
        if is_whole:
            self._node.provenance().messages = messages
