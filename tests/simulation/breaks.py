"""Ways to break the runtime on purpose: for each, a piece of its source and what to put there instead."""

BREAKS = {
    # Termination and progress
    "A parent is not woken when its last child ends": (
        "parent.task.wake is not None and not parent.children",
        "False",
    ),
    "Code that ignores its cancellation is never abandoned": (
        "_waits_for_store(node): _abandon(node)",
        "_waits_for_store(node):\n        pass",
    ),
    "A stopped call's result does not wait for the store": ("is_over or not _waits_for_store(node)", "True"),
    "A cancelled run's calls wait for the store": ("if is_over or not", "if not"),
    "A circle of messages is let through": (
        "circle := self._circle(_kept_busy_by(sender))",
        "circle := None",
    ),
    "An abandoned tool keeps its slot": ("node.task.on_abandon = slot.release", "pass"),
    "A settled reservation wakes nobody": ("self._released.set()", "pass"),
    # Events and spans
    "A refused call has no start event": (
        "announce(node) finish(",
        "node.task.started_at = 0.0; finish(",
    ),
    "An abandoned call ends twice": ("return # it was abandoned", "node.result = None"),
    "A skill does not wait for what it spawned": (
        "if returned: while node.children:",
        "if returned:\n        node.children.clear()\n        while False:",
    ),
    "Spans hang under the root": ("self._under(event.id[:-1])", "self._under(event.id[:-1][:1])"),
    "A request's span is never ended": ("span, before = self._chats.pop(event.id)", "return"),
    # Lifetime
    "Abandonment is not reported": ("abandoned=task.abandoned", "abandoned=False"),
    "The store's poller outlives the run": ("self.inputs.close()", "pass"),
    "An Actor takes two messages at once": ("anyio.Semaphore(1, fast_acquire=True)", "anyio.Semaphore(2)"),
    "Cancellation does not reach the children": (
        "_cancel(node, reason)",
        "_cancel(node, reason); node.children or leaves.append((node, task.attempt)); continue",
    ),
    "A failing skill lets its children run on": ("for child in list(node.children):", "for child in ():"),
    "Timeouts fire late": ("self._loop.time() + seconds", "self._loop.time() + seconds + 0.2"),
    "Timeouts fire early": ("self._loop.time() + seconds", "self._loop.time() + seconds * 0.8"),
    "The deadline runs on while a person is awaited": ("pauses_deadlines=True", "pauses_deadlines=False"),
    "A gather's deadline runs on while a person is awaited": (
        "deadline.pause if still else",
        "deadline.pause if False else",
    ),
    "A deadline stays paused after the decision": (
        '(deadline.pause if blocked else deadline.resume)("person")',
        'blocked and deadline.pause("person")',
    ),
    "A deadline stands still though a sibling works": (
        "children is None or children.moving or",
        "children is None or",
    ),
    "A deadline stands still though its skill works": (
        "return not task.running or bool(task.waits and",
        "return True or bool(task.waits and",
    ),
    "A message's deadline runs on behind one that awaits a person": (
        "node.target.ahead_of(node) in self._blocked",
        "False",
    ),
    "A deadline runs on while its call waits for a slot": ('own.pause("queue")', "pass"),
    "The grace period is too short": (
        "unwinding: _set_timer(node, GRACE,",
        "unwinding:\n            _set_timer(node, 1,",
    ),
    "A clean-up may call skills": (
        '(target.kind != "tool" or run.halted is not None)',
        "run.halted is not None",
    ),
    "A spawned failure is dropped": ("if task.unawaited:", "if False:"),
    "One restart too many": ("recent < restart.times", "recent <= restart.times"),
    # Authority and goals
    "`uses` is not checked": ("if not lineage[-1].lists(name):", "if False:"),
    "Only the root needs an indirect grant": ("enumerate(lineage[:-1])", "enumerate(lineage[:-1][:1])"),
    "`deny` is ignored": ("else self.denied.get(name)", "else None"),
    "A skill may call itself": ("self.grants(registered) in lineage", "False"),
    "A MiniAgent's name brings grants": (
        "lineage[-1].by_policy if lineage else frozenset()",
        "self.names(self.policy.grants_to(spec.name))",
    ),
    "An Actor's starter needs no grant": ("for lineage in (sender, starter):", "for lineage in (sender,):"),
    "`with_tools` grants nothing": ("self._wide([*skill.uses, *lent])", "frozenset()"),
    "A rejection counts as an approval": ('if decision.action != "approve":', "if False:"),
    "An approval covers later attempts": ('(f"-r{attempt}" if attempt else "")', '""'),
    "A message loses its starter's constraints": ("starter.envelope.constraints,", "(),"),
    "A model is told only the last constraint": (
        "for rule in envelope.constraints",
        "for rule in envelope.constraints[-1:]",
    ),
    # Limits and usage
    "One call too many": ("budget.calls >= budget.max_calls", "budget.calls > budget.max_calls"),
    "One call too few": ("budget.calls >= budget.max_calls", "budget.calls + 1 >= budget.max_calls"),
    "One level too deep": ("depth > budget.deepest", "depth > budget.deepest + 1"),
    "Requests ignore each other's reservations": (
        "return self.reserved_tokens > 0 and (",
        "return False and (",
    ),
    "The output cap is not sent": ("replace(request, max_output_tokens=reservation.cap)", "request"),
    "The price of a cache write is ignored": ("cache_write=input_tokens)", "cache_write=0)"),
    "Only the innermost concurrency limit holds": (
        "for budget in self._budget.chain:",
        "for budget in self._budget.chain[:1]:",
    ),
    "An abandoned request keeps its reservation": (
        "node.budget.settle(held.tokens,",
        "node.budget.settle(held.tokens * (not node.task.abandoned),",
    ),
    "A failed request keeps the cost that it reserved": (
        "node.budget.settle(held.tokens, held.cost,",
        "node.budget.settle(held.tokens, held.cost * (error is None),",
    ),
    "A whole reply is refused as cut off": (
        'response.finish == "length" and held and',
        "held and",
    ),
    "A request that is cut short is free": ("if free or not self._sent:", "if error or not self._sent:"),
    "An error response is charged": ("if free or not self._sent:", "if not self._sent:"),
    "Tokens are not added to the callers' usage": (
        "spent.tokens += tokens",
        "spent.tokens += tokens * (node is self)",
    ),
    # Evidence
    "A child does not inherit its caller's exposure": (
        'union(None, exposure, ("its caller", above.path))',
        "None",
    ),
    "Reading the snapshot exposes nothing": (
        'self.receive(entry.exposure, ("a snapshot entry of", entry.author))',
        "pass",
    ),
    "An Actor's state exposes nothing": ("self._exposure = message.exposure", "pass"),
    "A restart clears exposure": (
        "task.attempt += 1",
        "task.attempt += 1; node.provenance().exposure = node.envelope.exposure",
    ),
    "What the run wrote is read back as a fact": (
        "written.other_than(own)",
        "None",
    ),
    "A copy counts as another source": ("len(text) >= SAME_SOURCE_LENGTH", "False"),
    "A circular claim counts": ("_asserted_above(node, key) if supports else None", "None"),
    "A presumed claim counts": ("claim.presumed if supports else ()", "()"),
    "An invented quotation counts": (
        "self._host.testify(verdict, {}, error.flaw)",
        "self._host.testify(verdict, readings, None)",
    ),
    "`blind` does nothing": ('options.blind and kind != "tool"', "False"),
    "A decision ignores the opposition": ("max(require, opposition + unjudged + 1)", "require"),
    # Restarts and resuming
    "An effect of unknown outcome does not block a restart": (
        "task.effect_in_doubt and not run.recorder.durable",
        "False",
    ),
    "An effect's start is not synced": (
        "sync=tool.has_effect or bool(tool.source) or tool.changes_files",
        "sync=False",
    ),
    "An effect with no recorded end runs again": (
        "if effect.in_doubt or record.succeeded or effect.read_outcome or effect.remote_task:",
        "if False:",
    ),
    "An effect with new arguments runs unasked": ("bool(matching.unmatched) and", "False and"),
    "A result is seen before it is stored": ("await run.recorder.flushed() finally:", "pass\n    finally:"),
    "A model's replies are not recalled": ("self._turn <= len(self.recorded.replies)", "False"),
    "A resume refills a call's budget": ("spent.calls, spent.tokens, spent.cost or 0.0", "0, 0, 0.0"),
    "A resume forgets what the run wrote": ("if each for write in each.writes", "if each for write in ()"),
    "An Actor is not rebuilt": ("enumerate(inbox.handled, 1)", "()"),
    "A message on a lent Ref does not wait for the rebuilding": (
        "while self.is_held:",
        "while False:",
    ),
    "A try that timed out is not replayed": (
        "call in self._inboxes and not entry.missed",
        "call in self._inboxes and not entry.missed and entry.cut_after is None",
    ),
    "A recorded result loses its exposure": (
        "answer(node, replace(result,",
        "answer(node, replace(result, exposure=None,",
    ),
    # Graceful stops
    "An effect that never ran is left in doubt by a stop": (" or node.state.awaits_store", ""),
    "A request that a stop cuts short is not recorded": ("self._is_halting = not self.buffer.sealed", "pass"),
    "A stop does not wait for effects in flight": (
        "run.must_finish.add(node) node.record.effect.starts += 1",
        "node.record.effect.starts += 1",
    ),
    "An effect that waited for a slot starts after a stop": (
        "if run.draining: await anyio.sleep_forever() run.must_finish.add(node) node.record",
        "run.must_finish.add(node); node.record",
    ),
    "Calls start after a stop": ("if run.draining or time_left(", "if time_left("),
    "A stop waits beyond its drain": (
        "call_later(seconds, time_is_up)",
        "call_later(seconds + 1, time_is_up)",
    ),
    "A stop waits on when its effects have ended": (
        "if self.on_drained is not None and not self.must_finish:",
        "if False:",
    ),
    "A stop ends the run for good": (
        '"needs_input" if pending else "interrupted", line',
        '"needs_input" if pending else "cancelled", line',
    ),
    "Leaving the block cancels a run that is being stopped": (
        "if not (self._root.run.draining or",
        "if not (False or",
    ),
    "An effect that ends during a stop is not recorded": (
        "if (run.draining or run.halted is not None) and node not in run.must_finish:",
        "if (run.draining or run.halted is not None) and not run.release(node):",
    ),
    # Outages of the store
    "An outage is not waited out": (
        "if self._loop.time() >= give_up: raise self._report",
        "if True:\n                        raise\n                    self._report",
    ),
    "An outage is waited out for ever": ("self._loop.time() + PATIENCE, FIRST_PAUSE", "1e9, FIRST_PAUSE"),
    "A write that failed is dropped": ("self._report_outage(str(outage))", "break"),
    "A write is sent again with more in it": (
        "pause = min(pause * 2, LONGEST_PAUSE) if self._away:",
        "chunk += b'\\n'\n            if self._away:",
    ),
    "Deadlines run on during an outage": ("self.on_outage(True)", "pass"),
    "Deadlines stay paused after an outage": ('deadline.resume("outage")', "pass"),
    "A silent store is no outage": ('self._report_outage, "")', "int)"),
    "A run goes on without its store": ("self.on_failure(error)", "pass"),
    "Decisions are not looked for after an outage": ("continue # a store that stays broken", "return #"),
    # Edited prompts
    "An edited MiniAgent starts afresh": (
        "(in_order or not isinstance(target, AgentSpec))",
        "not isinstance(target, AgentSpec)",
    ),
    "An Actor is rebuilt only with its old prompts": (
        "self._live._new(node, above, key, history)",
        "MemoryRecorder._new(self, node, above, key, history)",
    ),
    "A root MiniAgent's edit is ignored": (
        "call or _call(began, unpacker, directory)",
        "_call(began, unpacker, directory)",
    ),
}
