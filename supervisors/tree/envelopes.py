"""What a call is sent off with: its caller's envelope, plus its own options."""

from typing import Any

from actors.calls.call import NO_OPTIONS, Call, CallTarget
from actors.calls.envelope import Envelope, constrained
from actors.calls.snapshot import extended
from actors.definitions.mini_agent import AgentSkill
from actors.evidence.exposure import union, without_sources
from actors.evidence.text_matching import statement_key
from actors.values.copying import BadValue
from supervisors.policy.refusal import Refusal
from supervisors.tree.invocation import Invocation, Precedent


def envelope_for(parent: Invocation, call: Call[Any], target: CallTarget) -> tuple[Envelope, Refusal | None]:
    """The envelope, and a refusal if the call's options cannot be applied."""
    if call.opts is not NO_OPTIONS or target.kind == "agent":
        return _derived(parent, call, target)
    last, exposure = parent.precedent, parent.exposure
    if not (
        last is not None
        and last.target is target
        and last.above is parent.envelope
        and last.exposure is exposure
        and last.envelope.shared is parent.shared
    ):
        envelope, _ = _derived(parent, call, target)
        last = parent.precedent = Precedent(target, parent.envelope, exposure, envelope)
    return last.envelope, None


def _derived(parent: Invocation, call: Call[Any], target: CallTarget) -> tuple[Envelope, Refusal | None]:
    above, options, kind = parent.envelope, call.opts, target.kind
    goal, constraints, presumed, shared = above.goal, above.constraints, above.presumed, parent.shared
    path, exposure, blind, misuse = (*above.path, target.name), parent.exposure, above.blind, None
    if options is not NO_OPTIONS:
        goal = goal if options.goal is None else options.goal
        constraints = constrained(constraints, options.constraints, above.path)
        presumed += tuple((statement_key(text), above.path) for text in options.presumes)
        if options.only is not None:
            shared = {key: shared[key] for key in options.only if key in shared}
        if options.shared:
            try:
                shared = extended(shared, options.shared, parent.run.given, above.path, exposure)
            except BadValue as error:
                misuse = Refusal("invalid_arguments", str(error))
        if options.blind and kind != "tool":  # what a tool writes, its caller wrote
            exposure, blind = without_sources(exposure), path
    if kind == "agent" and isinstance(target, AgentSkill):
        task = call.arguments.get("task")
        goal = task if task and isinstance(task, str) else goal
    if exposure is not None:
        exposure = union(None, exposure, ("its caller", above.path))
    depth = above.depth + 1 if kind != "tool" else max(above.depth, 0)
    return Envelope(
        above.root_goal, above.goal, goal, constraints, path, depth, shared, exposure, presumed, blind
    ), misuse
