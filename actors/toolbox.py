"""What a MiniAgent's model is offered, and how its wishes become calls."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from actors.agent import AgentSpec, MiniAgent
from actors.call import Call
from actors.definitions import Definition, Use, WithTools
from actors.model import ToolCall, ToolSpec
from actors.result import Halt
from actors.signature import Signature
from actors.values import BadValue

SPAWN = "spawn_agent"
FINAL_ANSWER = "final_answer"


def _spawn(goal: str, uses: list[str] | None = None, name: str = "agent") -> None: ...


_SPAWN_SIGNATURE = Signature(SPAWN, _spawn, hidden=0)
_SPAWN_DESCRIPTION = (
    "Delegate a goal to a new agent and get its answer. It may call those of your tools that "
    "`uses` names, or all of them if that is left out. Several at once run in parallel."
)


def _label(name: str) -> str:
    """A name as the strictest provider takes it, which also keeps a model's inventions harmless."""
    label = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    return (label if re.match("[a-zA-Z_]", label) else "_" + label)[:64]


def read_arguments(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise BadValue(f"The arguments must be one JSON object: {error}.") from None


class Toolbox:
    def __init__(self, spec: AgentSpec, offered: Sequence[Definition]) -> None:
        self._spec = spec
        self._offered: dict[str, Definition] = {}
        # Names that need no change choose first, so that they keep their spelling.
        for definition in sorted(offered, key=lambda d: _label(d.name) != d.name):
            label, number = _label(definition.name), 1
            while label in self._offered or label in (SPAWN, FINAL_ANSWER):
                number += 1
                label = f"{_label(definition.name)[:58]}_{number}"
            self._offered[label] = definition
        self.specs = tuple(_describe(label, definition) for label, definition in self._offered.items())
        if spec.can_spawn:
            self.specs += (ToolSpec(SPAWN, _SPAWN_DESCRIPTION, _SPAWN_SIGNATURE.schema),)

    def call_for(self, wish: ToolCall) -> Call[Any]:
        """Raises `BadValue` if the wish cannot even be read. Admission judges the rest."""
        arguments = read_arguments(wish.arguments)
        if wish.name == SPAWN and self._spec.can_spawn:
            return self._child(**_SPAWN_SIGNATURE.accept((), arguments))
        return Call(self._real_name(wish.name), **arguments)

    def only_locates(self, wish: ToolCall) -> bool:
        return not getattr(self._offered.get(wish.name), "evidence", True)

    def _real_name(self, label: str) -> str:
        return self._offered[label].name if label in self._offered else _label(label)

    def _child(self, goal: str, uses: list[str] | None = None, name: str = "agent") -> Call[str]:
        spec = self._spec
        if not goal.strip():
            raise BadValue("The new agent needs a goal.")
        granted: Sequence[Use] = spec.uses
        if uses is not None:
            wide = {use.skill.name: use for use in spec.uses if isinstance(use, WithTools)}
            granted = [wide.get(real, real) for real in map(self._real_name, uses)]
        return MiniAgent(
            goal,
            granted,
            name=_label(name),
            model=spec.model,
            settings=spec.settings,
            max_turns=spec.max_turns,
            can_spawn=True,
        )


def _describe(label: str, definition: Definition) -> ToolSpec:
    try:
        return ToolSpec(label, definition.description, definition.signature.schema)
    except TypeError as error:
        raise Halt(
            "failed",
            f"A model cannot call {definition.name!r}: {error}.\nGive it parameters that JSON can carry.",
        ) from None
