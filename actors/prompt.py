"""The words that a model reads. Whatever others wrote is quoted as JSON, so it cannot pass for our own."""

from collections.abc import Mapping
from typing import Any

from actors.envelope import Envelope
from actors.values import to_json


def instructions(envelope: Envelope, own: str) -> str:
    """The runtime writes the goals and constraints, so no caller can leave them out."""
    lines = [own, ""] if own else []
    lines += [
        f"Root goal (from the user): {to_json(envelope.root_goal)}",
        f"Caller's goal: {to_json(envelope.caller_goal)}",
        f"Your goal: {to_json(envelope.goal)}",
    ]
    if envelope.constraints:
        lines.append("Constraints, all binding:")
    for constraint in envelope.constraints:
        author = to_json(" > ".join(constraint.author)) if constraint.author else "the user"
        lines.append(f"- {to_json(constraint.text)} (from {author})")
    return "\n".join(lines)


def task(goal: str, arguments: Mapping[str, Any], shared: Mapping[str, Any]) -> str:
    parts = [goal]
    if "input" in arguments:
        parts.append(f"Input: {to_json(arguments['input'])}")
    if shared:
        parts.append(f"Shared context: {to_json(shared)}")
    return "\n\n".join(parts)


def value(result: Any) -> str:
    return result.encode(errors="replace").decode() if isinstance(result, str) else to_json(result)
