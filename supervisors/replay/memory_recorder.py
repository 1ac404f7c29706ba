"""The recorder of a run with no store. It keeps, in memory, only what a restart would need."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

import anyio
from msgspec.structs import replace

from actors.calls.call import Call, CallTarget
from actors.calls.edit import Edit
from actors.calls.limits import Usage
from actors.calls.result import Error, Ok, Pending, Result
from actors.definitions.mini_agent import AgentSpec
from actors.definitions.skill import ActorDefinition
from actors.values.copying import BadValue, recopied
from actors.values.ids import CallId
from supervisors.journal.class_lookup import Unreadable
from supervisors.replay.call_record import CallRecord, RecordedResult, Reply, record_of
from supervisors.replay.identity import exact_key
from supervisors.replay.lookup import has_child, next_child
from supervisors.replay.progress import Tracker
from supervisors.replay.recovered import Recovered
from supervisors.tree.admission import UnknownName
from supervisors.tree.conclusion import answer
from supervisors.tree.invocation import Invocation, Spending
from supervisors.tree.recorder import Recall

# A call that its caller's own timer had stopped waits this much longer than it did, for that timer.
MARGIN = 5.0


class MemoryRecorder:
    durable = False
    replaying = False
    holds_effects = False
    top: CallRecord | None = None  # the operator's record, if every call is to have one

    def __init__(self, recovered: Recovered | None = None) -> None:
        self.recovered = recovered
        self._numbers: Iterator[int] = count(max(recovered.records, default=0) + 1 if recovered else 1)
        # Both by likeness: effects whose caller got no result, and recorded ones that it ended without.
        self.unsettled: dict[str | None, CallRecord | None] = dict(recovered.unsettled) if recovered else {}
        self.skipped: dict[str | None, CallRecord] = {}
        self.edits: dict[CallId, Edit] = dict(recovered.edits) if recovered else {}

    @property
    def is_open(self) -> bool:
        return True

    def lookup(self, node: Invocation, well_formed: bool, stopping: bool) -> Recall | None:
        parent = node.parent
        assert parent is not None
        above: CallRecord = parent.record
        record = node.record = None if stopping else self._locate(node, above, well_formed)
        if record is not None and record.id is not None:
            node.id = record.id
        else:
            node.id = (*parent.id, above.next_id)
            above.next_id += 1
        if record is None:
            return None
        if record.ending and (self._answered(node, record.ending) or self._stood_in(node, record)):
            return Recall.ANSWERED
        return None if record.id is None else Recall.CONTINUED

    def _locate(self, node: Invocation, above: CallRecord, well_formed: bool) -> CallRecord:
        target = node.target
        if above is self.top:
            return next_child(above, "", self._numbers)
        # The first release did not number the starts that it refused.
        if isinstance(target, ActorDefinition) and not has_child(above, f"?{target.name}"):
            assert node.parent is not None
            return next_child(above, _start_key(node.parent, target), self._numbers)
        if not well_formed or isinstance(target, UnknownName):
            return next_child(above, f"?{target.name}", self._numbers)
        history = history_digest(node, target)
        key = exact_key(target, node.arguments, node.envelope, history)
        return (
            next_child(above, key, self._numbers)
            if has_child(above, key)
            else self._new(node, above, key, history)
        )

    def _new(self, node: Invocation, above: CallRecord, key: str, history: str) -> CallRecord:
        if (reopened := above.matching.after_reopened) and reopened.name == node.target.name:
            above.matching.after_reopened = None  # the next item is not as it was, so this is no mere gap
        return next_child(above, key, self._numbers)

    def _answered(self, node: Invocation, ending: RecordedResult) -> bool:
        if not ending.is_final:
            return False
        try:
            result = self._readable(node, ending)
        except (Unreadable, BadValue):
            return False  # the code has changed, so it runs again; a tool with an effect asks first
        assert node.parent is not None
        node.parent.task.unknown_outcomes += ending.unknown_outcomes
        answer(node, replace(result, order=node.order, call=node.call))
        if ending.admitted:
            _charge_group(node, result.usage)
        return True

    def _readable(self, node: Invocation, ending: RecordedResult) -> Result[Any]:
        if ending.read_value is None or not isinstance(ending.result, Ok):
            return recopied(ending.result)  # type: ignore[no-any-return]
        value = ending.read_value()
        if not isinstance(node.target, UnknownName):
            value = node.target.checked(value)
        return replace(ending.result, value=value)

    def _stood_in(self, node: Invocation, record: CallRecord) -> bool:
        """A call that was stopped part-way, and must not run again, only waits to be stopped again."""
        ending, parent = record.ending, node.parent
        assert ending is not None and parent is not None
        if ending.is_final or not (record.delivered or self.replaying):
            return False
        _carry_on(node, record)
        node.provenance().receive(ending.result.exposure)
        node.provenance().carry(ending.result.claims)
        node.task.unknown_outcomes = ending.unknown_outcomes if record.effect.in_doubt else ()
        margin = 0 if parent.task.stop_reason else MARGIN  # nobody is left to stop a clean-up's call

        async def wait(_: Invocation) -> Any:
            await anyio.sleep(ending.seconds + margin)
            return ending.result.unwrap()

        node.task.body, parent.children[node] = wait, None
        return True

    def expect(self, parent: Invocation, calls: Sequence[Call[Any]]) -> None: ...

    def rank(self, node: Invocation) -> int:
        return record.finished if (record := record_of(node)) else 0

    def admitted(self, node: Invocation) -> None:
        record = node.record = record_of(node) or CallRecord(None, "", next(self._numbers))
        record.keeps = record.keeps or node.task.restart is not None
        if record.id is not None:
            _carry_on(node, record)
        if record.effect.in_doubt:
            node.task.unknown_outcomes = ((node.envelope.path, True),)

    def started(self, node: Invocation) -> None: ...

    def postpones_stop(self, node: Invocation, stop: Callable[[], None]) -> bool:
        return False

    def stopping(self, node: Invocation) -> None: ...

    def restarted(self, node: Invocation, error: Error) -> None:
        record: CallRecord = node.record
        _note_doubt(node, record)
        record.restart()
        # The code is the same across a restart, so a MiniAgent with another model is meant as another call.
        record.matching.unasked = {}

    def ended(self, node: Invocation, result: Result[Any]) -> None:
        if (record := record_of(node)) is None:
            return
        _note_doubt(node, record)
        if result.status == "ok":
            for effects in record.matching.unmatched.values() if record.children else ():
                self.skipped.update((same, each) for each in effects for same in (each.likeness, each.ran_as))
            if record.keeps:
                record.keep(RecordedResult(recopied(result)))

    def record(self, node: Invocation, happening: object) -> None: ...

    async def flushed(self, sync: bool = False) -> None: ...

    def halted(self, pending: tuple[Pending, ...]) -> None: ...

    def tracker_for(self, message: Invocation) -> Tracker | None:
        """What should follow the handler of a message that has reached its Actor."""
        return None

    async def recorded_reply(
        self, node: Invocation, turn: int, prompt: tuple[str, str], instructions: str
    ) -> Reply | None:
        """Another run's reply for this turn of a MiniAgent, in place of a request to its model."""
        return None

    def reason_to_hold(self, node: Invocation) -> str | None:
        return None

    def earlier_question(self, node: Invocation) -> str | None:
        return None

    def approval_version(self, node: Invocation) -> int:
        return 0

    def question_of(self, item: str) -> str | None:
        return None


def start_was_refused(starter: Invocation, definition: ActorDefinition) -> bool:
    """Whether the record has a refusal for this start. The limit behind it may not be reached today."""
    record, key = record_of(starter), _start_key(starter, definition)
    if record is None or not has_child(record, key):
        return False
    return record.children[key][record.matching.asked.get(key, 0)].ending is not None


def _start_key(starter: Invocation, definition: ActorDefinition) -> str:
    """A start that succeeds has no record, so a refused one is known by how many came before it."""
    return f"?{definition.name}#{len(starter.task.owned)}"


def history_digest(node: Invocation, target: CallTarget) -> str:
    return node.run.transcripts.digest(target.history) if isinstance(target, AgentSpec) else ""


def _note_doubt(node: Invocation, record: CallRecord) -> None:
    if node.kind == "tool" and node.task.effect_in_doubt:
        record.effect.in_doubt = True
        record.note_effect(node.call.name)


def _carry_on(node: Invocation, record: CallRecord) -> None:
    """Take up an interrupted call. The budgets further up have its spending already."""
    spent = record.earlier.spent
    node.spent, node.task.attempt = Spending(spent.calls, spent.tokens, spent.cost), record.earlier.attempt
    if node.own is not None:
        node.own.calls, node.own.tokens, node.own.cost = spent.calls, spent.tokens, spent.cost or 0.0
    _charge_group(node, spent)
    if record.earlier.carried is not None:
        provenance = node.provenance()
        exposure, provenance.below, claims = record.earlier.carried
        provenance.receive(exposure)
        provenance.carry(claims)
        provenance.claims_made = sum(claim.call == node.id for claim in claims)
        provenance.knows().unread.append(claims)


def _charge_group(node: Invocation, spent: Usage) -> None:
    """A gather's budget is made anew each time, as is a resumed run's, and must not come back full."""
    if node.group is not None:
        node.group.calls += 1 + spent.calls
        node.group.tokens += spent.tokens
        node.group.cost += spent.cost or 0.0
