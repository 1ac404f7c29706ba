"""What the operator allows and forbids."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from actors.values.keywords import checks_keywords
from actors.values.options import require_type, strings


@checks_keywords("policy")
class Policy:
    """All fields take names or globs.

    `indirect` lets a skill cause a tool through others, though never call it itself.
    `deny` forbids a skill or tool to everyone.
    `approve` holds each call of a skill or tool for a person.
    `allow_steered` lets a tool run unasked on targets that only untrusted text has named.

    For example: `Policy(deny=["shell*"], approve=["refund"])`.
    """

    def __init__(
        self,
        *,
        indirect: Mapping[str, str | Iterable[str]] | None = None,
        deny: str | Iterable[str] = (),
        approve: str | Iterable[str] = (),
        allow_steered: str | Iterable[str] = (),
    ) -> None:
        require_type("Policy(indirect=)", indirect, Mapping)
        strings("The keys of Policy(indirect=)", list(indirect or {}))
        self.indirect = {name: _names("Policy(indirect=)", tools) for name, tools in (indirect or {}).items()}
        self.deny = _names("Policy(deny=)", deny)
        self.approve = _names("Policy(approve=)", approve)
        self.allow_steered = _names("Policy(allow_steered=)", allow_steered)

    def joined(self, other: "Policy") -> "Policy":
        """A policy with the grants, bans and approvals of both."""
        indirect = {
            name: (*self.indirect.get(name, ()), *other.indirect.get(name, ()))
            for name in self.indirect | other.indirect
        }
        return Policy(
            indirect=indirect,
            deny=self.deny + other.deny,
            approve=self.approve + other.approve,
            allow_steered=self.allow_steered + other.allow_steered,
        )

    def holds(self, name: str) -> bool:
        """Whether a call of this name waits for a person's approval."""
        return any(fnmatchcase(name, glob) for glob in self.approve)

    def may_be_steered(self, name: str) -> bool:
        """Whether a call of this name runs unasked, whatever chose its targets."""
        return any(fnmatchcase(name, glob) for glob in self.allow_steered)

    def denial(self, name: str) -> str | None:
        """The glob that denies this name, if any."""
        return next((glob for glob in self.deny if fnmatchcase(name, glob)), None)

    def grants_to(self, skill: str) -> list[str]:
        """The names and globs of the tools that `indirect` lets this skill cause."""
        return [tool for glob, tools in self.indirect.items() if fnmatchcase(skill, glob) for tool in tools]

    def entries(self) -> Iterator[tuple[str, str]]:
        """Each name or glob, after the option that holds it."""
        for skill, tools in self.indirect.items():
            yield from (("indirect", name) for name in (skill, *tools))
        yield from (("deny", name) for name in self.deny)
        yield from (("approve", name) for name in self.approve)
        yield from (("allow_steered", name) for name in self.allow_steered)

    def __repr__(self) -> str:
        return f"Policy(indirect={self.indirect}, deny={list(self.deny)}, approve={list(self.approve)})"


def _names(label: str, names: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, Mapping):
        raise TypeError(
            f"{label} takes names, not a mapping, whose values would have no effect. "
            f"To cover every call of these, pass {list(names)!r}."
        )
    return strings(label, names)
