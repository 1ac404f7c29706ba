"""What makes a call the same call another time, after a restart or a resume."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from actors.calls.call import CallTarget
from actors.calls.envelope import Envelope
from actors.definitions.mini_agent import AgentSpec, each_model
from actors.definitions.tool import Tool
from actors.values.fingerprint import fingerprint, key_from


def exact_key(target: CallTarget, arguments: dict[str, Any], envelope: Envelope, history: str) -> str:
    """All about a call but its limits, which may depend on the clock. `history` is a MiniAgent's digest."""
    parts: list[Any] = [getattr(target, "label", target.name), _essential(target, arguments), envelope.goal]
    if envelope.constraints or envelope.presumed or envelope.blind or envelope.shared:
        shared = {key: entry.digest for key, entry in envelope.shared.items()}
        parts += [envelope.constraints, envelope.presumed, envelope.blind, shared]
    if isinstance(target, AgentSpec):
        parts += [target.instructions, history or (), _output(target), repr(target.uses), target.judges]
        parts += [getattr(model, "name", model) for model in each_model(target.model)] or [None]
        parts.append(target.settings.get("max_tokens"))
        parts += [target.conversation] if target.conversation else []
    return key_from(*parts)


def likeness(target: CallTarget, arguments: Mapping[str, Any], goal: str | None) -> str:
    """What a call was asked to do. It can be worked out from a journal, under today's classes.

    A tool never sees its goal, so it is given None.
    """
    return key_from(target.name, _essential(target, arguments), goal)


def context_key(target: CallTarget, envelope: Envelope, history: str) -> str:
    """What must be the same besides the `likeness`. A deploy may change the rest, such as instructions."""
    parts: list[Any] = [getattr(target, "label", ""), envelope.constraints, envelope.presumed, envelope.blind]
    parts.append({key: entry.lasting_digest for key, entry in envelope.shared.items()})
    if isinstance(target, AgentSpec):
        parts += [history, target.judges, *([target.conversation] if target.conversation else [])]
    return key_from(*parts) if any(parts) else ""


def _essential(target: CallTarget, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """A model may ask for one effect with a default spelt out or left out, and with 10 or 10.0."""
    if not (isinstance(target, Tool) and target.has_effect):
        return arguments

    def plain(value: Any) -> Any:
        return int(value) if type(value) is float and value.is_integer() else value

    defaults = target.signature.defaults
    return {
        name: plain(value)
        for name, value in arguments.items()
        if name not in defaults or fingerprint(plain(value)) != fingerprint(plain(defaults[name]))
    }


def _output(spec: AgentSpec) -> str:
    """A script's classes are in `__main__` in one process, and not in the next."""
    return re.sub(r"\w+\.", "", repr(spec.output))
