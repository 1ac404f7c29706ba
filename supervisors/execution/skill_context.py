"""The `ctx` that a skill is given. The `Context` protocol documents it."""

from __future__ import annotations

from asyncio import CancelledError, sleep
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from actors.calls.call import Call, require_call
from actors.calls.limits import Limits
from actors.calls.mailbox import Ref
from actors.calls.result import InsufficientEvidence, Result
from actors.calls.snapshot import SharedView, extended
from actors.definitions.context import Citable, MergeRules, Source
from actors.definitions.mini_agent import ModelChoice, require_model
from actors.definitions.skill import ActorDefinition, definition_of
from actors.evidence.claims import Answer, Claim, Kind, key_of
from actors.evidence.counting import count as counting
from actors.evidence.support import Support
from actors.values.copying import exact
from actors.values.ids import Path
from actors.values.keywords import checks_keywords
from actors.values.options import require_number, require_type, strings
from supervisors.approval.middleware import ASK_USER
from supervisors.evidence.claims import assert_claim
from supervisors.evidence.tallies import MANY, count_ahead, count_support
from supervisors.execution.actor_directory import start_actor
from supervisors.execution.merge import merge
from supervisors.execution.verification import MOST_JUDGES, Panel, Verification
from supervisors.tree import lifetime, waiting
from supervisors.tree.batch import Batch
from supervisors.tree.conclusion import take
from supervisors.tree.invocation import Invocation
from supervisors.tree.submission import submit


class SpawnHandle:
    __slots__ = ("_child", "_parent")

    def __init__(self, parent: Invocation, child: Invocation) -> None:
        self._parent = parent
        self._child = child
        if child.result is None or child.result.status != "ok":
            parent.task.unawaited = parent.task.unawaited or {}
            parent.task.unawaited[child] = None

    async def result(self) -> Result[Any]:
        try:
            await waiting.ended(self._child, self._parent)
        except CancelledError:
            if self._child.task.stop_reason:
                await waiting.unwind([self._child])
            raise
        self._claim()
        return take(self._parent, self._child)

    def cancel(self) -> None:
        self._claim()
        lifetime.stop(self._child, "cancelled", "Its caller cancelled it.")

    def _claim(self) -> None:
        if self._parent.task.unawaited:
            self._parent.task.unawaited.pop(self._child, None)


@checks_keywords("ctx")
class SkillContext:
    __slots__ = ("_attempt", "_node")

    def __init__(self, node: Invocation) -> None:
        self._node = node
        self._attempt = node.task.attempt

    @property
    def root_goal(self) -> str:
        return self._node.envelope.root_goal

    @property
    def caller_goal(self) -> str:
        return self._node.envelope.caller_goal

    @property
    def goal(self) -> str:
        return self._node.envelope.goal

    @property
    def constraints(self) -> tuple[str, ...]:
        return tuple(constraint.text for constraint in self._node.envelope.constraints)

    @property
    def path(self) -> Path:
        return self._node.envelope.path

    @property
    def remaining(self) -> Limits:
        node = self._node
        return node.budget.remaining(node.envelope.depth, node.time_left())

    @property
    def shared(self) -> Mapping[str, Any]:
        return SharedView(self._node.shared, self._node.read)

    def share(self, /, **values: Any) -> None:
        node = self._live()
        node.shared = extended(node.shared, values, node.run.given, self.path, node.exposure)

    async def call(self, call: Call[Any]) -> Any:
        return (await self.attempt(call)).unwrap()

    async def attempt(self, call: Call[Any]) -> Result[Any]:
        child = self._begin(call)
        try:
            if child.result is None and self._node.record is None:
                # The child's first step is already queued. If that ends it, a turn of the loop is saved.
                # A recorded call always waits in one way, since a replay counts its awaits.
                await waiting.next_turn()
                if child.result is not None:
                    return take(self._node, child)
            await waiting.ended(child, self._node)
        except CancelledError:
            lifetime.stop(child, "cancelled", "Its caller stopped waiting for it.")
            await waiting.unwind([child])
            raise
        return take(self._node, child)

    def spawn(self, call: Call[Any]) -> SpawnHandle:
        return SpawnHandle(self._node, self._begin(call))

    async def gather(
        self,
        calls: Iterable[Call[Any]],
        concurrency: int | None = None,
        limits: Limits | None = None,
        fail_fast: bool = False,
    ) -> Any:
        listed = _listed(calls)
        results = await Batch(self._live(), concurrency, limits, fail_fast).results(listed)
        if (seen := self._node.seen) and seen.knowledge and sum(len(each.claims) for each in results) >= MANY:
            await count_ahead(seen.knowledge)
        return tuple(results) if isinstance(calls, tuple) else results

    @asynccontextmanager
    async def as_completed(
        self, calls: Iterable[Call[Any]], concurrency: int | None = None
    ) -> AsyncIterator[AsyncIterator[Result[Any]]]:
        listed = _listed(calls)
        batch = Batch(self._live(), concurrency)
        await batch.submit(listed)
        try:
            yield batch
        finally:
            await batch.close("Its caller left the as_completed block.")

    async def start(self, actor: Any, /, *args: Any, **kwargs: Any) -> Ref[Any, Any]:
        node, definition = self._live(), definition_of(actor)
        if not isinstance(definition, ActorDefinition):
            raise TypeError(f"ctx.start takes an Actor class. For {definition.name!r}, use ctx.spawn.")
        ref = await start_actor(node, definition, args, kwargs)
        await sleep(0)  # or a loop of starts would starve its own timeout
        return ref

    def merge(self, results: Iterable[Result[Any]], rules: MergeRules | None = None) -> dict[str, Any]:
        return merge(results, rules or {})

    def claim(
        self,
        statement: str,
        kind: Kind = Kind.INFERENCE,
        cites: Citable | Iterable[Citable] = (),
        supports: bool = True,
    ) -> Claim:
        require_type("claim(supports=)", supports, bool)
        if Kind(kind) is Kind.FACT:
            raise ValueError("Only a tool's result is a FACT. Claim an INFERENCE that cites that result.")
        if Kind(kind) is Kind.DECISION:
            raise ValueError("A DECISION needs independent support. Make it with ctx.decide(statement).")
        return assert_claim(self._live(), statement, Kind(kind), cites, bool(supports))

    def support(self, statement: str, given: str | Iterable[str] = ()) -> Support:
        return self._count(statement, given)[0]

    async def verify(
        self,
        statement: str,
        sources: Source | Iterable[Source] | None = None,
        *,
        model: ModelChoice = None,
        most: int = MOST_JUDGES,
    ) -> Support:
        require_number("verify(most=)", most, whole=True, positive=True)
        require_model("verify(model=)", model)
        return await Verification(self._live(), statement, Panel(most, model)).of(sources)

    def decide(self, statement: str, require: int = 2, given: str | Iterable[str] = ()) -> Claim:
        require_number("decide(require=)", require, whole=True, positive=True)
        support, opposition = self._count(statement, given)
        unjudged = len(self._node.provenance().knows().unjudged.get(key_of(statement), ()))
        if lack := counting.shortfall(support, opposition, require, unjudged):
            raise InsufficientEvidence(support, lack)
        return assert_claim(self._live(), statement, Kind.DECISION, support.grounds, True, support)

    async def ask_user(self, question: str) -> Answer:
        result = await self.attempt(ASK_USER(question))
        answer = Answer(result.unwrap())
        answer.fact = result.claims[0]
        return answer

    def _count(self, statement: str, given: str | Iterable[str]) -> tuple[Support, int]:
        node, key = self._node, key_of(statement)
        names = [node.run.source_names.meant(name)[0] for name in strings("given=", given)]
        return count_support(node.provenance().knows(), exact(statement), key, names)

    def _begin(self, call: Call[Any]) -> Invocation:
        require_call(call)
        node = self._live()
        child = submit(node, call)
        lifetime.start(child)
        return child

    def _live(self) -> Invocation:
        node = self._node
        if node.task.abandoned:
            raise CancelledError(f"{' > '.join(self.path)} was abandoned and can start nothing.")
        if not node.task.running or node.task.attempt != self._attempt:
            raise RuntimeError(
                f"{' > '.join(self.path)} has ended, and so has its ctx. Use ctx.spawn for work in the "
                "background; in an Actor, use the ctx that comes with each message."
            )
        return node


def _listed(calls: Iterable[Call[Any]]) -> list[Call[Any]]:
    if isinstance(calls, Call):
        calls.submitted = True
        raise TypeError("Pass the calls as one list or tuple: ctx.gather([first(), second()])")
    listed = list(calls)
    for call in listed:
        require_call(call)
    return listed
