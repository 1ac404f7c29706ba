"""What the operator allows and forbids."""

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal, TypeAlias

from actors.calls.result import Fix
from actors.values.keywords import checks_keywords
from actors.values.options import require_type, strings
from actors.values.signature import Signature
from supervisors.policy.conditions import (
    AssumedCondition,
    CelCondition,
    Condition,
    FunctionCondition,
    Option,
    Verdict,
)
from supervisors.policy.refusal import Refusal

Entries: TypeAlias = str | Iterable[str] | Mapping[str, Literal[True] | str | Callable[..., object]]


@checks_keywords("policy")
class Policy:
    """All fields take names or globs.

    `indirect` lets a skill cause a tool through others, though never call it itself.
    `deny` forbids a skill or tool to everyone.
    `approve` holds each call of a skill or tool for a person.
    `allow_steered` lets a tool run unasked on targets that only untrusted text has named.

    The last three also take a mapping from a name or glob to a condition: `True`, a function of any of the
    call's arguments by name, or CEL text. One that fails counts as true, or for `allow_steered` as false.

        Policy(deny=["shell*"], approve={"refund": lambda amount: amount > 100, "send_*": "size(to) > 5"})

    Raises `ValueError` for CEL that is not valid.

    A function can take `**arguments`, or give a parameter a default if only some matching tools have it. An
    optional argument that an MCP call leaves out has its schema's default, or is None.

    In CEL:
    - Integers, floats and decimals mix freely, but dividing two integers gives an integer.
    - Records are maps, tuples and sets are lists, an enum is its value, and None is `null`. Paths and UUIDs
      are text.
    - Dates and datetimes are timestamps, in UTC unless they have a zone. A `timedelta` is a duration.
    - The string extension is available. Loops such as `all` fail after 10,000 steps. A reserved word, such
      as `namespace`, cannot name an argument.
    """

    def __init__(
        self,
        *,
        indirect: Mapping[str, str | Iterable[str]] | None = None,
        deny: Entries = (),
        approve: Entries = (),
        allow_steered: Entries = (),
    ) -> None:
        require_type("Policy(indirect=)", indirect, Mapping)
        strings("The keys of Policy(indirect=)", list(indirect or {}))
        self.indirect = {name: _names("Policy(indirect=)", tools) for name, tools in (indirect or {}).items()}
        # These three have only the globs that apply to every call, whatever its arguments.
        self.deny, denying = _read("deny", deny)
        self.approve, holding = _read("approve", approve)
        self.allow_steered, exempting = _read("allow_steered", allow_steered)
        self.conditions = (*denying, *holding, *exempting)
        self._like: Mapping[str, str] = {}

    def joined(self, other: "Policy") -> "Policy":
        """A policy with the grants, bans and approvals of both."""
        indirect = {
            name: (*self.indirect.get(name, ()), *other.indirect.get(name, ()))
            for name in self.indirect | other.indirect
        }
        both = Policy(
            indirect=indirect,
            deny=self.deny + other.deny,
            approve=self.approve + other.approve,
            allow_steered=self.allow_steered + other.allow_steered,
        )
        both.conditions = self.conditions + other.conditions
        return both

    def covering(self, like: Mapping[str, str]) -> "Policy":
        """A copy in which each key of `like` is also denied or held whenever its value is.

        The two tools have different arguments, so a condition on the value counts as true for the key,
        unless the key has a condition of its own.
        """
        wider = copy.copy(self)
        wider._like = {**self._like, **like}
        for name, other in like.items():
            own, theirs = self.conditions_on(name), self.conditions_on(other)
            settled = {"allow_steered", *(each.option for each in own if each not in theirs)}
            for each in theirs:
                if each not in own and each.option not in settled:
                    why = f"it was written for {other!r}, which {name!r} could get round. "
                    why += f"Give {name} a condition of its own under {each.option}"
                    wider.conditions += (AssumedCondition(each.option, name, str(each), why),)
        return wider

    def _first_match(self, globs: Iterable[str], name: str) -> str | None:
        names = (name, self._like[name]) if name in self._like else (name,)
        return next((glob for glob in globs for each in names if fnmatchcase(each, glob)), None)

    def holds(self, name: str) -> bool:
        """Whether every call of this name waits for a person's approval."""
        return bool(self.approve) and self._first_match(self.approve, name) is not None

    def may_be_steered(self, name: str) -> bool:
        """Whether every call of this name runs unasked, whatever chose its targets."""
        return any(fnmatchcase(name, glob) for glob in self.allow_steered)

    def denial(self, name: str) -> str | None:
        """The glob that denies every call of this name, if any."""
        return self._first_match(self.deny, name) if self.deny else None

    def conditions_on(self, name: str) -> list[Condition]:
        """The conditions, of any option, whose glob matches this name."""
        return [each for each in self.conditions if fnmatchcase(name, each.glob)]

    def verdicts(
        self, option: Option, name: str, signature: Signature, arguments: Mapping[str, Any]
    ) -> list[Verdict]:
        """What each condition of this option says of a call with these checked arguments."""
        matching = (each for each in self.conditions_on(name) if each.option == option)
        return [each.verdict(signature, arguments) for each in matching]

    def refusal(self, name: str, signature: Signature, arguments: Mapping[str, Any]) -> Refusal | None:
        """Why a call with these checked arguments is denied, by its name or by a condition, if it is."""
        if glob := self.denial(name):
            return denied_by_name(name, glob)
        for verdict in self.verdicts("deny", name, signature, arguments):
            if verdict.applies:
                glob, start = verdict.condition.glob, f"The policy denies {name!r} "
                change = f"change the condition of {json.dumps(glob)} in Policy(deny=)"
                fix = Fix("deny", {glob: str(verdict.condition)}, change)
                summary = start + verdict.explained(detailed=False) if verdict.detail else None
                return Refusal("denied", start + verdict.explained(), fix, summary)
        return None

    def grants_to(self, skill: str) -> list[str]:
        """The names and globs of the tools that `indirect` lets this skill cause."""
        return [tool for glob, tools in self.indirect.items() if fnmatchcase(skill, glob) for tool in tools]

    def entries(self) -> Iterator[tuple[str, str]]:
        """Each name or glob, with a condition or without, after the option that holds it."""
        for skill, tools in self.indirect.items():
            yield from (("indirect", name) for name in (skill, *tools))
        yield from (("deny", name) for name in self.deny)
        yield from (("approve", name) for name in self.approve)
        yield from (("allow_steered", name) for name in self.allow_steered)
        yield from ((each.option, each.glob) for each in self.conditions)

    def __repr__(self) -> str:
        shown = {"deny": [*self.deny], "approve": [*self.approve], "allow_steered": [*self.allow_steered]}
        for each in self.conditions:
            shown[each.option].append(f"{each.glob} when {each}")
        return f"Policy(indirect={self.indirect}, {', '.join(f'{key}={shown[key]}' for key in shown)})"


def denied_by_name(name: str, glob: str) -> Refusal:
    fix = Fix("deny", glob, f"remove {json.dumps(glob)} from Policy(deny=)")
    return Refusal("denied", f"The policy denies {name!r}.", fix)


def _read(option: Option, entries: Entries) -> tuple[tuple[str, ...], list[Condition]]:
    """The globs that always apply, and the conditions."""
    label = f"Policy({option}=)"
    if not isinstance(entries, Mapping):
        return strings(label, entries), []
    conditions: list[Condition] = []
    for glob, written in entries.items():
        if not isinstance(glob, str):
            advice = f" Write {name!r}." if (name := getattr(glob, "name", None)) else ""
            raise TypeError(f"A key in {label} must be a name or a glob, not {type(glob).__name__}.{advice}")
        if isinstance(written, str):
            conditions.append(CelCondition(option, glob, written))
        elif callable(written):
            conditions.append(FunctionCondition(option, glob, written))
        elif written is not True:
            advice = " No entry makes an exception to another, so leave it out." if not written else ""
            raise TypeError(
                f"{label}, at {glob!r}: a condition is True, a function or CEL text, not {written!r}.{advice}"
            )
    return tuple(glob for glob, written in entries.items() if written is True), conditions


def _names(label: str, names: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, Mapping):
        raise TypeError(
            f"{label} takes names, not a mapping, whose values would have no effect. "
            f"To cover every call of these, pass {list(names)!r}."
        )
    return strings(label, names)
