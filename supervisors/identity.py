"""What makes a call the same call another time, after a restart or a resume."""

from __future__ import annotations

import re
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from actors.agent import AgentSpec
from actors.call import Target
from actors.envelope import Envelope
from actors.fingerprint import fingerprint


def key_from(*parts: Any) -> str:
    return blake2b(fingerprint(parts).encode(errors="surrogatepass"), digest_size=12).hexdigest()


def exact_key(target: Target, arguments: dict[str, Any], envelope: Envelope, history: str) -> str:
    """All about a call but its limits, which may depend on the clock. `history` is a MiniAgent's digest."""
    parts: list[Any] = [getattr(target, "label", target.name), arguments, envelope.goal]
    if envelope.constraints or envelope.presumed or envelope.blind or envelope.shared:
        shared = {key: entry.digest for key, entry in envelope.shared.items()}
        parts += [envelope.constraints, envelope.presumed, envelope.blind, shared]
    if isinstance(target, AgentSpec):
        parts += [target.instructions, history or (), _output(target), repr(target.uses), target.judges]
        parts += [getattr(target.model, "name", target.model), target.settings.get("max_tokens")]
    return key_from(*parts)


def likeness(name: str, arguments: Mapping[str, Any], goal: str | None) -> str:
    """What a call was asked to do. It can be worked out from a journal, under today's classes.

    A tool never sees its goal, so it is given None.
    """
    return key_from(name, arguments, goal)


def context_key(target: Target, envelope: Envelope, history: str) -> str:
    """What must be the same besides the `likeness`. A deploy may change the rest, such as instructions."""
    parts: list[Any] = [getattr(target, "label", ""), envelope.constraints, envelope.presumed, envelope.blind]
    parts.append({key: entry.lasting_digest for key, entry in envelope.shared.items()})
    if isinstance(target, AgentSpec):
        parts += [history, target.judges]
    return key_from(*parts) if any(parts) else ""


def _output(spec: AgentSpec) -> str:
    """A script's classes are in `__main__` in one process, and not in the next."""
    return re.sub(r"\w+\.", "", repr(spec.output))
