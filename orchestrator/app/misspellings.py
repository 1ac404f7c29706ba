"""Finding the entries of a policy that protect nothing because of a slip of the keyboard."""

import fnmatch
import re
from collections.abc import Collection
from difflib import SequenceMatcher

from actors.values.options import suggestion
from supervisors.execution.abilities import ABILITIES
from supervisors.policy.authority import Directory, is_glob
from supervisors.policy.conditions import parameters_of
from supervisors.policy.policy import Policy

# The command line adds these to an app after it is built.
_BUILT_IN = {"bash", "edit_file", "glob", "grep", "read_file", "read_skill_file", "run_script", "write_file"}
_BUILT_IN.update(ABILITIES)


def require_no_misspelling(policy: Policy, names: Collection[str]) -> None:
    """Raises ValueError. An entry that resembles no name passes, as a later call may bring its tool."""
    for option, entry in policy.entries():
        if meant := near_miss(entry, names):
            raise ValueError(
                f"Policy({option}=) names {entry!r}, which is no skill or tool. Did you mean {meant!r}?\n"
                "If it is another tool, pass that to Orchestrator([...]) too, or write its name as the "
                f"glob '[{entry[0]}]{entry[1:]}'."
            )


def require_known_arguments(policy: Policy, directory: Directory) -> None:
    """Raises ValueError. What takes any argument, such as a toolset, is left until it is called."""
    for condition in policy.conditions:
        if condition.glob in ABILITIES and condition.glob not in directory:
            raise ValueError(f"{condition.where}: it takes no condition. To take it away, deny it by name.")
        matches = fnmatch.filter(directory, condition.glob)
        known = {
            name: has for name in matches if (has := parameters_of(directory[name].signature)) is not None
        }
        somewhere = set[str]().union(*known.values())
        # A default serves the matches that lack a parameter. If all of them do, it is a slip.
        nowhere = [
            each for each in condition.optional if each not in somewhere and len(known) == len(matches)
        ]
        for name, has in known.items():
            if lacking := [each for each in condition.required if each not in has] or nowhere:
                advice = "\nNarrow the glob to those that have it." if lacking[0] in somewhere else ""
                advice += (
                    "\nTo bind a value of your own, use functools.partial." if lacking is nowhere else ""
                )
                raise ValueError(
                    f"{condition.where}: the condition names {lacking[0]!r}, but the parameters of "
                    f"{name!r} are: {', '.join(has) or 'none'}.{suggestion(lacking[0], has)}{advice}"
                )


def near_miss(entry: str, names: Collection[str]) -> str | None:
    """The name that an entry was probably meant to be, if it has no wildcards and matches none."""
    return None if entry in names or entry in _BUILT_IN or is_glob(entry) else _meant(entry, names)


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
