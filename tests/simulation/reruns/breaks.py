"""Ways to break retries, replays and forks, in the form of `tests.simulation.breaks`."""

import orchestrator.app.replaying  # noqa: F401 - only modules that are loaded can be broken

BREAKS = {
    # Retries
    "A retry runs what had succeeded": ("if not child.succeeded and include(child)", "if include(child)"),
    "A retry opens only the root": ("if not child.succeeded and include(child)", "if False"),
    "A retry forgets a model's turns": (
        "record.turns.before_retry = len(record.turns.replies)",
        "record.turns.replies.clear()",
    ),
    "A retry repeats an effect of unknown outcome": (
        "record.ending, record.finished, record.earlier.reopened = None, 0, True",
        "record.ending, record.finished, record.effect.in_doubt = None, 0, False",
    ),
    "A retry refills the budgets": (
        "record.ending, record.finished, record.earlier.reopened = None, 0, True",
        "record.ending, record.finished, record.earlier.spent = None, 0, type(record.earlier.spent)()",
    ),
    "A retry does not send a failed message again": ("last.delivered = False", "pass"),
    "A retry keeps a reply that a limit cut off": ("self._turns.drop_cut_off(record)", "pass"),
    "A retry repeats an effect whose arguments have changed": (
        "return first is None or first.name == reopened.name",
        "return True",
    ),
    # Replays
    "A replay runs a tool that the record lacks": (
        "node.task.body = _not_recorded",
        "pass",
    ),
    "A replay misses a new call": (
        'self._diverge("new_call", at, node.envelope.path, parent, "no such call", now)',
        "self._first = None; self._diverge = lambda *_: None",
    ),
    "A replay misses a call that was dropped": (
        "if child not in self._taken and child.last.stands and not child.is_optional:",
        "if child not in self._taken and not setattr(self, '_diverge', lambda *_: None):",
    ),
    "A replay gives results in any order": (
        "heapq.heappush(self._waiting, (position, next(self._arrivals), future))",
        "future.set_result(None)",
    ),
    "A replay gives an Actor its messages in any order": (
        "if attempt.taken_at is not None: await self._sequencer.turn(node, attempt.taken_at) elif node.kind",
        "if None",
    ),
    "A replay forgets people's decisions": (
        "return self.recording.history.decisions.get(item)",
        "return None",
    ),
    # Forks
    "A fork runs tools before its point": (
        "elif self._answers(node, call): node.task.body",
        "elif self._answers(node, call) and not getattr(node.target, 'read_only', 0) * self.holds_effects:\n"
        "            node.task.body",
    ),
    "A fork asks a model before its point": (
        "if recorded.position >= self.until:",
        "if self.holds_effects:",
    ),
    "A fork reads from the record after its point": (
        "return 0 <= attempt.ended_at < self.until",
        "return 0 <= attempt.ended_at",
    ),
    "A fork lets a live message overtake a recorded one": (
        "await self._sequencer.turn(node, min(attempt.taken_at, self.until))",
        "pass",
    ),
    "A fork makes a new effect unasked": (
        'return f"This run is a fork of {first}, so a new effect waits for approval."',
        "return None",
    ),
    "A fork asks about an effect whose result it has": (
        "or (acts and call.succeeded and not self._misfit(node, call))",
        "",
    ),
    "A fork writes to the first run's journal": (
        "self.buffer.decisions += decided",
        "for each in decided: await self.buffer.store.decide(self.recording.history.info.run_id, each)",
    ),
    "A fork does not wait out an outage to store a decision": (
        "await self._write(self._decide, decision)",
        "await self.store.decide(self.run_id, decision)",
    ),
    "A fork of a fork forgets the first run's effects": (
        "return [*own, *self.inherited.values()]",
        "return [*own]",
    ),
}
