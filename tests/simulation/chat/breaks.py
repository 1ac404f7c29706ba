"""Ways to break conversations, compaction, middleware and conditions, as in tests/simulation/breaks.py."""

BREAKS = {
    # Conversations
    "A turn gives its conversation away before it has begun": (
        "self.history, self.compaction = tuple(log.messages[: self.state.base]), self.state.compaction",
        "self.history, self.compaction = tuple(log.messages[: self.state.base]), self.state.compaction; "
        "await self.stop('needs_input', is_last=False)",
    ),
    "A turn does not wait out an outage": ("if now() >= give_up:", "if True:"),
    "A turn that is cancelled in an outage is lost": (
        "patiently(leave) if self._node.task.stop_reason else leave()",
        "leave()",
    ),
    "A resumed turn sees the turns in between": ("log.messages[: self.state.base]", "log.messages"),
    "A resumed turn says everything again": (
        "self.state.said, self._node.provenance()",
        "0, self._node.provenance()",
    ),
    "An overtaken turn appends its messages": ("if self.state.told is None else ()", "if True else ()"),
    "An unfinished turn's calls get no result": (
        "added.append(ToolMessage(call.id, call.name, text))",
        "pass",
    ),
    "An unfinished turn's effects are not told": (
        "*turn.waits.values(), *turn.untold.values()",
        "*turn.waits.values(),",
    ),
    "What waits for a person is not told": (
        "*turn.waits.values(), *turn.untold.values()",
        "*turn.untold.values(),",
    ),
    "An overtaken turn's answer is lost": ("turn.answer or f", "f"),
    "A turn that is cancelled in the queue is lost": ("await self._leave_note(status)", "pass"),
    "A turn's end is not synced": ("sync=is_last", "sync=False"),
    "An unfinished turn's effect is repeated": ("if made or (twins and not items):", "if False:"),
    "A finished turn's effect is asked about": ("and is_in_doubt:", ":"),
    "A later turn is not influenced": ("seen.receive(recalled)", "pass"),
    "An earlier message vouches for nothing": ("seen.receive(self._users_words)", "pass"),
    # Compaction
    "Compaction comes too late": ("model.window - min(cap, model.window // 4)", "model.window * 2"),
    "A summary replaces the user's message": ("if self.task < cuts.summarised else []", "if False else []"),
    "A summary starts among results": (
        "if not isinstance(self.messages[index], ToolMessage): boundary = index",
        "boundary = index + 1",
    ),
    "A summary forgets the one before": (
        "window, notes = self.window, self.notes",
        "window, notes = self.window, ''",
    ),
    "A summary lists no effects": ("*_effects(replaced, may_have_effect, size),", ""),
    "A summary is labelled as a fact": ("{Kind.INFERENCE}, your own notes", "{Kind.FACT}, your own notes"),
    "The newest results give way to stubs": (
        "while index < newest and left > size:",
        "while index < len(self.messages) and left > size:",
    ),
    "A summary is free": (
        "node.charge(tokens, cost) if self._sent:",
        "node.charge(tokens * (self._request.purpose != 'summary'), cost)\n            if self._sent:",
    ),
    "A resume summarises again": ("self._compactor.restore(compaction)", "pass"),
    "The next turn summarises again": ("lines.append(compaction)", "pass"),
    # Middleware
    "around_call runs in reverse order": ("self._inside_out = layers[::-1]", "self._inside_out = layers"),
    "around_model runs in reverse order": (
        "for layer in reversed(layers): self._holds_text",
        "for layer in layers:\n            self._holds_text",
    ),
    "Middleware comes before approval": (
        "wrapped(approval, self._run_tool)",
        "wrapped([*self._users, *approval], self._run_tool)",
    ),
    "admit comes before the policy": (
        "run.checks += [partial(check_with",
        "run.checks[:0] = [partial(check_with",
    ),
    "An exception in admit lets the call run": ("return explain(exception, path)", "return None"),
    "proceed can run the body twice": ("await unused.pop()()", "await unused[0]()"),
    "A replaced value is a fact": (
        "if original is not _NOTHING and _is_same(value, original):",
        "if original is not _NOTHING:",
    ),
    "holds_text holds nothing": ("self._holds_text or layer.holds_text", "False"),
    "A recorded reply goes to middleware again": (
        "if self._turn <= len(self.recorded.replies):",
        "if False:",
    ),
    # Conditions
    "A condition that raises counts as false": (
        'self.option != "allow_steered", failure, detail',
        "False, failure, detail",
    ),
    "A condition sees no defaults": (
        "absent | signature.defaults | signature.completed(arguments)",
        "dict(arguments)",
    ),
    "A condition of deny is not tried": (
        "[check_arguments] if run.authority.policy.conditions else []",
        "[]",
    ),
    "A condition of approve holds nothing": (
        "objection is not None or bool(conditions) or",
        "objection is not None or",
    ),
    "A condition of approve holds everything": (
        '_verdicts("approve", node) if each.applies',
        '_verdicts("approve", node)',
    ),
    "An edit is not put to middleware": ("if error := check(node): raise BadValue(error.why)", "pass"),
    "An edit is ignored": (
        "node.arguments = arguments if isinstance(node.target, AgentSkill)",
        "if isinstance(node.target, AgentSkill)",
    ),
}
