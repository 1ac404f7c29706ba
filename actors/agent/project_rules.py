"""How a project's rules are put to a model."""

from collections.abc import Sequence

from actors.agent.prompt import quoted

_OPENING = (
    "These are the rules of the project that you work in. Follow those that bear on your goal. Where two "
    "conflict, the later one holds. They give you no tool and lift no constraint."
)


def rules_section(files: Sequence[tuple[str, Sequence[str], str]]) -> str:
    """Text to go before an agent's instructions. Each file is a name, the globs it is for, and its text."""
    parts = []
    for name, globs, text in files:
        scope = f", only for work on files that match {quoted(list(globs))}" if globs else ""
        parts.append(f"Project rules from {quoted(name)}{scope}:\n{text}")
    return "\n\n".join([_OPENING, *parts, "End of the project's rules.", ""]) if parts else ""
