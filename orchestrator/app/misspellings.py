"""Finding the entries of a policy that protect nothing because of a slip of the keyboard."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher

from supervisors.execution.abilities import ABILITIES
from supervisors.policy.authority import is_glob
from supervisors.policy.policy import Policy

# The command line adds these to an app after it is built.
_BUILT_IN = {"bash", "edit_file", "glob", "grep", "read_file", "read_skill_file", "run_script", "write_file"}
_BUILT_IN.update(ABILITIES)


def require_no_misspelling(policy: Policy, names: Collection[str]) -> None:
    """Raises ValueError. An entry that resembles no name passes, as a later call may bring its tool."""
    for option, entry in policy.entries():
        if not (entry in names or entry in _BUILT_IN or is_glob(entry)) and (meant := _meant(entry, names)):
            raise ValueError(
                f"Policy({option}=) names {entry!r}, which is no skill or tool. Did you mean {meant!r}?\n"
                "If it is another tool, pass that to Orchestrator([...]) too, or write its name as the "
                f"glob '[{entry[0]}]{entry[1:]}'."
            )


def _meant(entry: str, names: Collection[str]) -> str | None:
    toolset, dot, member = entry.partition(".")
    if dot and f"{toolset}.*" in names:
        return None  # only the toolset's provider knows its names
    for name in names:
        if dot and name.endswith(".*") and _is_near(toolset, name):
            return name.removesuffix("*") + member
        if _is_near(entry, name):
            return name
    return None


def _is_near(entry: str, name: str) -> bool:
    """Apart from case and punctuation: one letter differs, two are swapped, or two differ in a long name."""
    written, known = (re.sub(r"[\W_]", "", each).casefold() for each in (entry, name))
    if abs(len(written) - len(known)) > 2 or not written:
        return False
    steps = SequenceMatcher(None, written, known).get_opcodes()
    edits = sum(max(i2 - i1, j2 - j1) for step, i1, i2, j1, j2 in steps if step != "equal")
    if edits == 2:
        return sorted(written) == sorted(known) or len(known) >= 12
    return edits == 0 or (edits == 1 and len(known) >= 3)
