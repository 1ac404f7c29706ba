"""A rule's answer when it does not allow a call."""

from msgspec import Struct

from actors.calls.result import Error, Fix, Halt, Rule
from actors.values.ids import Path


class Refusal(Struct, frozen=True):
    """`fix` is set if a setting would allow the call. Otherwise `reason` itself says what to do."""

    rule: Rule
    reason: str
    fix: Fix | None = None
    summary: str | None = None
    """For spans, if `reason` may quote an argument."""

    @property
    def message(self) -> str:
        return explained(self.reason, self.fix)

    def at(self, path: Path) -> Error:
        return Error.at(path, "refused", self.message, self.rule, self.fix, self.summary)

    def halt(self, partial: str | None = None) -> "RefusedMidway":
        """For a call that is already running. `partial` is what it has to show."""
        return RefusedMidway(self, partial)


class RefusedMidway(Halt):
    def __init__(self, refusal: Refusal, partial: str | None) -> None:
        super().__init__("refused", refusal.message, refusal.rule, fix=refusal.fix, summary=refusal.summary)
        self.refusal, self.partial = refusal, partial


def explained(reason: str, fix: Fix | None) -> str:
    if fix is None:
        return reason
    return f"{reason}\nTo allow {'more' if fix.is_limit else 'it'}: {fix.text}"
