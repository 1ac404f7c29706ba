"""What a call is sent off with: its caller's envelope, plus its own options."""

from __future__ import annotations

from typing import Any

from actors.agent import AgentSkill
from actors.call import Call, Target
from actors.envelope import Envelope, constrained
from actors.exposure import union
from actors.snapshot import extended
from actors.values import BadValue
from actors.wording import statement_key
from supervisors.authority import Objection
from supervisors.events import CallKind
from supervisors.invocation import Invocation


def envelope_for(
    parent: Invocation, call: Call[Any], target: Target | str, kind: CallKind
) -> tuple[Envelope, Objection | None]:
    above, options, shared = parent.envelope, call.opts, parent.shared
    constraints, presumed, misuse = above.constraints, above.presumed, None
    if options.constraints:
        constraints = constrained(constraints, options.constraints, above.path)
    if options.presumes:
        presumed += tuple((statement_key(text), above.path) for text in options.presumes)
    if options.only is not None:
        shared = {key: shared[key] for key in options.only if key in shared}
    if options.shared:
        try:
            shared = extended(shared, options.shared, parent.run.given, above.path, parent.exposure)
        except BadValue as error:
            misuse = str(error)
    goal = options.goal
    if (
        kind == "agent"
        and isinstance(target, AgentSkill)
        and isinstance(task := call.arguments.get("task"), str)
    ):
        goal = task or goal
    path, inherited = (*above.path, call.name), parent.exposure
    blind = options.blind and kind != "tool"  # what a tool writes, its caller wrote
    envelope = Envelope(
        above.root_goal,
        above.goal,
        above.goal if goal is None else goal,
        constraints,
        path,
        above.depth + 1 if kind != "tool" else max(above.depth, 0),
        shared,
        None if blind or inherited is None else union(None, inherited, ("its caller", above.path)),
        presumed,
        path if blind else above.blind,
    )
    return envelope, ("invalid_arguments", misuse) if misuse else None
