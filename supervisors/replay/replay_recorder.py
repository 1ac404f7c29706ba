"""The recorder of a replay. It lets no tool run and no model be asked, and notes what differs."""

from collections.abc import Mapping
from itertools import count
from typing import Any, NoReturn, cast

from actors.calls.result import Err, Halt, Ok, Pending, Result
from actors.values.encoding import to_json
from actors.values.fingerprint import fingerprint
from actors.values.ids import Path, dotted
from actors.values.masking import masked
from supervisors.journal import entries
from supervisors.journal.class_lookup import Unreadable
from supervisors.replay.call_record import Reply
from supervisors.replay.divergence import Divergence, DivergenceKind, Replay
from supervisors.replay.following_recorder import FollowingRecorder
from supervisors.replay.progress import Replayer, Tracker
from supervisors.replay.recording import Attempt, RecordedCall, Recording
from supervisors.replay.stand_ins import NoStore
from supervisors.store import Decision, Store
from supervisors.tree import lifetime
from supervisors.tree.invocation import Invocation

SHOWN = 300  # characters of a value


class ReplayRecorder(FollowingRecorder):
    def __init__(self, recording: Recording) -> None:
        run_id = recording.history.info.run_id
        super().__init__(cast(Store, NoStore()), run_id, recording, len(recording.times))
        self._numbers = count(max(call.stored.started.place or 0 for call in recording.calls.values()) + 1)
        self._first: tuple[float, Divergence] | None = None
        self._latest: dict[RecordedCall, RecordedCall] = {}  # by caller: its latest call that has ended
        self._changed: set[RecordedCall] = set()
        self._beyond: set[Invocation] = set()
        self.not_compared: dict[str, None] = {}

    def outcome(self, result: Result[Any]) -> Replay:
        divergence = self._first[1] if self._first else None
        return Replay(divergence is None, result, divergence, tuple(self.not_compared))

    def _diverge(
        self, kind: DivergenceKind, at: float, path: Path, call: RecordedCall, recorded: str, now: str
    ) -> None:
        """The first is the earliest in the record. A missing call is noticed only when its caller ends."""
        self._sequencer.is_patient = False
        if self._first is None or at < self._first[0]:
            self._first = at, Divergence(kind, path, dotted(call.stored.started.id), *_apart(recorded, now))

    def _changed_call(self, node: Invocation, call: RecordedCall, recorded: str, now: str) -> None:
        self._diverge("changed_call", call.position, node.envelope.path, call, recorded, now)

    def _pair(self, node: Invocation) -> RecordedCall | None:
        call, parent, name = super()._pair(node), self.pairs.get(node.id[:-1]), node.target.name
        if call is None and "." in name:  # only its server could tell that these arguments do not fit
            call = self._next(node, "key", f"?{name}")
        if call is not None:  # an Actor's Ref is named after its starter's number
            node.record.number = call.stored.started.place or node.record.number
        if parent is None:
            return call
        if call is None and self._is_beyond_stop(node, parent):
            self._beyond.add(node)
            return None
        if call is None:
            now = _spelt(name, node.arguments, None if node.kind == "tool" else node.envelope.goal)
            if (call := self._next(node, "name", name)) is None:
                at = max(self._sequencer.position, parent.position)
                self._diverge("new_call", at, node.envelope.path, parent, "no such call", now)
                return None
            self._changed.add(call)
            self._changed_call(node, call, self._spelt(call), now)
        elif (
            call.stored.started.context not in (None, node.record.context) and node.record.context is not None
        ):
            self._changed_call(node, call, self._spelt(call), "other constraints, shared values or history")
        later = self._latest.get(parent)
        if later and not parent.was_reopened and 0 <= call.last.ended_at < later.position:
            self._changed_call(node, call, f"before {self._spelt(later)}", "after it")
        return call

    def _next(self, node: Invocation, what: str, value: str) -> RecordedCall | None:
        """A try that was stopped may get more or less far than it did, so each keeps to its own calls."""
        assert node.parent is not None
        parent, number = self.pairs.get(node.id[:-1]), node.parent.task.attempt
        if parent is None or number >= len(parent.attempts):
            return super()._next(node, what, value)
        attempt, began = parent.attempts[number], parent.attempts[number - 1].ended_at if number else 0
        while (call := super()._next(node, what, value)) and call.position < began:
            self.recording.children_by(parent, what)[value].popleft()
        return None if call and attempt.was_stopped and call.position > attempt.ended_at else call

    async def _wait_to_be_stopped(self, node: Invocation) -> NoReturn:
        if node.parent and not node.parent.task.stop_reason and (attempt := self._attempt(node.parent)):
            await self._sequencer.turn(node, attempt.ended_at)
        await _not_recorded(node)

    def tracker_for(self, message: Invocation) -> Tracker:
        """A handler that was stopped gets exactly as far as it did, since its Actor's state outlasts it."""
        attempt = self._attempt(message)
        if not (attempt and attempt.end and attempt.end.progress and attempt.end.progress.stopped):
            return super().tracker_for(message)

        def stop(_: object) -> None:
            if message.state is replayer:
                lifetime.stop(message, "cancelled", "It was stopped here the first time.")

        def stop_at_the_latest(_: bool) -> None:
            self._sequencer.turn(message, attempt.ended_at).add_done_callback(stop)

        replayer = Replayer(attempt.end.progress, stop_at_the_latest)
        return replayer

    def _is_beyond_stop(self, node: Invocation, parent: RecordedCall) -> bool:
        """Whether its caller, which was stopped part-way, has only got further than it first did."""
        assert node.parent is not None
        attempt = self._attempt(node.parent)
        if attempt is None or not attempt.was_stopped:
            return False
        if node.parent.task.stop_reason:
            what = f"The clean-up of {' > '.join(node.parent.envelope.path)}"
            self.not_compared[f"{what}, which depends on how far it had got when it was stopped."] = None
            return True
        until = attempt.stopped_at or attempt.ended_at
        began = max((each.ended_at for each in parent.attempts[: node.parent.task.attempt]), default=0)
        # A clean-up from before a retry is early in the record, yet its calls may come only after the stop.
        due = (each for each in parent.children if not (each.cleans_up and parent.was_reopened))
        return all(child in self._taken for child in due if began < child.position < until)

    def _spelt(self, call: RecordedCall) -> str:
        stored = call.stored
        goal = None if stored.started.kind == "tool" else stored.goal
        return _spelt(stored.started.name, self.recording.history.arguments(stored), goal)

    def admitted(self, node: Invocation) -> None:
        if node in self._beyond:
            node.task.body = self._wait_to_be_stopped
        elif node.kind == "tool":
            node.task.body = _not_recorded
        super().admitted(node)
        if (call := self.pairs.get(node.id)) and node.kind != "agent":
            self._compare_approval(node, call)

    def _compare_approval(self, node: Invocation, call: RecordedCall) -> None:
        """Only what the policy holds. What a tool holds itself may depend on files as they were then."""
        policy, target = node.run.authority.policy, node.target
        if getattr(target, "open_to_all", False) or not call.stored.started.admitted:
            return
        if "." in target.name and policy.conditions_on(target.name):
            self.not_compared[f"The policy's conditions on {target.name!r}, which need its server."] = None
            return
        verdicts = policy.verdicts("approve", target.name, target.signature, node.arguments)
        is_held = policy.holds(target.name) or any(each.applies for each in verdicts)
        usual = f"May {target.name!r} run with these arguments?"
        was_held = any(
            f"{each.question}\nThe policy ".startswith(f"{usual}\nThe policy ") for each in call.asked
        )
        if was_held and not is_held:
            self._changed_call(node, call, "held for approval", "it would run without approval")
        elif is_held and not call.asked and call.succeeded and not call.stored.started.follows:
            self._changed_call(node, call, "it ran without approval", "held for approval")

    def _answers(self, node: Invocation, call: RecordedCall) -> bool:
        if call in self._changed:
            return False
        if misfit := self._misfit(node, call):
            now = f"that does not fit the code: {misfit}"
            self._diverge(
                "changed_result", call.position, node.envelope.path, call, self._outcome_of(call), now
            )
            return False
        if not call.stored.started.admitted and "." not in node.target.name:
            self._changed_call(node, call, self._outcome_of(call), "it would run")
            return False
        return True

    def _fail_as(self, node: Invocation, attempt: Attempt) -> NoReturn:
        if not attempt.stands:
            self._changed_call(node, self.pairs[node.id], "it was stopped part-way", "nothing stops it")
            raise Halt("failed", "The record does not have the end of this call.")
        super()._fail_as(node, attempt)

    async def recorded_reply(
        self, node: Invocation, turn: int, prompt: tuple[str, str], instructions: str
    ) -> Reply:
        call, attempt = self.pairs.get(node.id), self._attempt(node)
        if call and turn == 1:
            self._compare_prompt(node, call, prompt, instructions)
        if reply := await super().recorded_reply(node, turn, prompt, instructions):
            return reply
        if call and attempt and attempt.end is None:
            await self._end_of(node, attempt)
        if call:
            at, path = max(self._sequencer.position, call.position), node.envelope.path
            self._diverge("changed_call", at, path, call, f"{turn - 1} model replies", "it asks for another")
        raise Halt("failed", "The record has no reply for this request, and a replay asks no model.")

    def _compare_prompt(
        self, node: Invocation, call: RecordedCall, prompt: tuple[str, str], instructions: str
    ) -> None:
        if call.prompt is None and call.last.replies:
            what = f"The instructions and tools of {' > '.join(node.envelope.path)}"
            self.not_compared[f"{what}: the run is from a release that kept no digest of them."] = None
        # Tools come first, since the first one that an agent gets also changes what the runtime tells it.
        for part, was, now in [*zip(("instructions", "tools"), call.prompt or prompt, prompt, strict=True)][
            ::-1
        ]:
            if was != now:
                texts = f"{part} with the digest {was}", f"other {part}, with the digest {now}"
                kept = next(
                    (
                        each.instructions
                        for each in call.stored.requests[::-1]
                        if each.instructions is not None
                    ),
                    None,
                )
                if part == "instructions" and kept is not None:
                    told = self.recording.unpacker.get(kept).text
                    texts = f"instructions {to_json(told)}", f"instructions {to_json(masked(instructions))}"
                self._diverge("changed_prompt", call.position, node.envelope.path, call, *texts)

    def _lead_up(self, node: Invocation, lines: list[entries.Spent | entries.Cut]) -> None:
        """Nothing is spent, but code may go by its usage and by what remains of a budget."""
        super()._lead_up(node, lines)
        for line in lines:
            if isinstance(line, entries.Spent):
                tokens = line.usage.input + line.usage.output
                node.count(line.calls, node.budget)
                node.charge(tokens, line.cost)
                for budget in node.budget.chain:
                    budget.tokens += tokens
                    budget.cost += line.cost or 0.0

    def _decision_on(self, node: Invocation, pending: Pending) -> Decision | None:
        call = self.pairs.get(node.id)
        if (decision := super()._decision_on(node, pending)) or (
            call and call.asked and (self._attempt(node) or call.last).was_stopped
        ):
            return decision  # without one, it was stopped while it waited
        return Decision(pending.id, "reject", "The record has no decision on it.", "the replay", 0.0)

    def ended(self, node: Invocation, result: Result[Any]) -> None:
        super().ended(node, result)
        if (call := self.pairs.get(node.id)) is None:
            return
        if parent := self.pairs.get(node.id[:-1]):
            self._latest[parent] = max(self._latest.get(parent, call), call, key=lambda each: each.position)
        assert node.parent is not None
        if node.task.stop_reason and (call.last.was_stopped or node.parent.task.stop_reason):
            return  # how far a call had got when it was stopped is a matter of timing
        for child in call.children:
            if child not in self._taken and child.last.stands and not child.is_optional:
                path = child.stored.path
                self._diverge("missing_call", child.position, path, child, self._spelt(child), "no such call")
        if not self._ends_alike(call, result):
            now = _ending(result.status, result.value if isinstance(result, Ok) else result.error.why)
            at = call.last.ended_at if node.task.handle else call.position
            self._diverge("changed_result", at, node.envelope.path, call, self._outcome_of(call), now)

    def _ends_alike(self, call: RecordedCall, result: Result[Any]) -> bool:
        if isinstance(result, Err):
            if (stored := call.last.error) is None:
                return False
            was, now = self.recording.unpacker.error(stored), result.error
            # What follows the first line is advice, and a refusal's text has figures and fixes.
            says_same = was.status != "failed" or was.why.partition("\n")[0] == now.why.partition("\n")[0]
            return says_same and (was.status, was.rule, was.path) == (now.status, now.rule, now.path)
        try:
            value = self.recording.value_of(call)
        except Unreadable as error:
            self.not_compared[f"The value of {' > '.join(result.path)}: {error}."] = None
            return call.succeeded
        return call.succeeded and fingerprint(value, defaults=False) == fingerprint(
            result.value, defaults=False
        )

    def _outcome_of(self, call: RecordedCall) -> str:
        end, unpacker = call.last.end, self.recording.unpacker
        if error := call.last.error:
            return _ending(error.status, unpacker.error(error).why)
        return _ending("ok", unpacker.plain(end.result.value)) if isinstance(end, entries.Ended) else "no end"


async def _not_recorded(node: Invocation) -> NoReturn:
    raise Halt("failed", "The record has no result for this call, and a replay runs no tool.")


def _ending(status: str, value: Any) -> str:
    return f"{status}: {masked(to_json(value))}"


def _spelt(name: str, arguments: Mapping[str, Any], goal: str | None) -> str:
    return masked(f"{name} {to_json(arguments)}" + (f" with the goal {to_json(goal)}" if goal else ""))  # type: ignore[no-any-return]


def _apart(recorded: str, now: str) -> tuple[str, str]:
    """Long texts are shown from a little before the place where they differ."""
    if recorded == now:
        hidden = "a masked value" if "***" in now else "a type, or in the call that it comes from"
        return _apart(recorded, "")[0], f"the same, except in {hidden}"
    same = next((at for at, (a, b) in enumerate(zip(recorded, now, strict=False)) if a != b), None)
    same = min(len(recorded), len(now)) if same is None else same
    start = same - SHOWN // 4 if same > SHOWN // 2 else 0

    def shown(text: str) -> str:
        return "..." * bool(start) + text[start : start + SHOWN] + "..." * (len(text) > start + SHOWN)

    return shown(recorded), shown(now)
