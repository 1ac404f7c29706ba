"""Why an influenced call may not run unasked, in words for the person who decides."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from actors.calls.result import Fix, Halt
from actors.definitions.tool import Tool
from actors.values.masking import masked
from supervisors.influence.values import Value
from supervisors.influence.vouching import Hearing

_LISTED, _STEPS, _SHOWN = 5, 6, 200
_BEGINNING = "A model that had read untrusted text is behind this call"


class Objection(Struct, frozen=True):
    tool: str
    summary: str  # without any value, for spans
    details: str

    def __str__(self) -> str:
        return f"{self.summary}\n{self.details}"

    def refusal(self) -> Halt:
        """For a run with no store, in which nobody can be asked."""
        fix = Fix("allow_steered", self.tool, f"Policy(allow_steered=[{self.tool!r}])")
        why = f"{self}\nWith a store, a person is asked. To allow it unasked: {fix.text}"
        return Halt("refused", why, "steered", fix=fix, summary=self.summary)


def has_objection(question: str) -> bool:
    """Whether a stored approval was asked for because untrusted text may have steered its call."""
    return f"\n{_BEGINNING}" in question


def objection_to(
    tool: Tool[..., Any], doubtful: Sequence[Value], targets: Sequence[Value], hearing: Hearing
) -> Objection:
    lines = [_about(each, hearing) for each in doubtful[:_LISTED]]
    lines += [f"And {len(doubtful) - _LISTED:,} more values."] if doubtful[_LISTED:] else []
    if tool.targets is None:
        # Also those that this call leaves out, or pasting the line would leave them unguarded.
        names = list(dict.fromkeys([*tool.parameter_names, *(each.argument for each in targets)]))
        lines.append(
            "It declares no targets. Name those arguments that say where it goes or what it acts on, "
            f"out of: {tool.how_to_declare(names)}"
        )
    summary = f"{_BEGINNING} of {tool.name!r}, and neither the user nor a trusted result named its target."
    return Objection(tool.name, summary, "\n".join(lines))


def _about(target: Value, hearing: Hearing) -> str:
    shown = f"{target.argument}={masked({target.argument: target.value})[target.argument]!r:.{_SHOWN}}"
    if heard := hearing.supplier_of(target.value):
        how = f"came from {masked(heard.origin)!r}"
    elif heard := next(iter(hearing.untrusted()), None):
        how = f"stands in nothing that was received. The untrusted text came from {masked(heard.origin)!r}"
    else:
        return f"{shown} stands in nothing that is still on record."
    steps = [f"{phrase} {' > '.join(path)}" for phrase, path in hearing.way_of(heard) if path]
    steps = [*steps[: _STEPS // 2], "...", *steps[-_STEPS // 2 :]] if len(steps) > _STEPS else steps
    return f"{shown} {how}" + (f", by way of {masked(', then '.join(steps))}." if steps else ".")
