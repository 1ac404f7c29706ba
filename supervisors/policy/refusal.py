"""A rule's answer when it does not allow a call."""

from msgspec import Struct

from actors.calls.result import Error, Fix, Halt, Rule
from actors.values.ids import Path


class Refusal(Struct, frozen=True):
    """`fix` is set if a setting would allow the call. Otherwise `reason` itself says what to do."""

    rule: Rule
    reason: str
    fix: Fix | None = None

    @property
    def message(self) -> str:
        return explained(self.reason, self.fix)

    def at(self, path: Path) -> Error:
        return Error.at(path, "refused", self.message, self.rule, self.fix)

    def halt(self) -> Halt:
        """For a call that is already running."""
        return Halt("refused", self.message, self.rule, fix=self.fix)


def explained(reason: str, fix: Fix | None) -> str:
    if fix is None:
        return reason
    return f"{reason}\nTo allow {'more' if fix.is_limit else 'it'}: {fix.text}"
