"""Who is looking, and what they may see and do."""

from msgspec import Struct

from actors.calls.result import PendingKind
from supervisors.journal.history import History


class Refused(Exception):
    """A request that is not carried out. The message is fit for whoever sent it."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Viewer(Struct, frozen=True):
    """An operator sees and does everything. Anyone else has the rights that they have over A2A."""

    name: str
    operator: bool = False
    approver: bool = False

    def owns(self, history: History) -> bool:
        return history.info.owner == self.name

    def may_cancel(self, history: History) -> bool:
        return self.operator or self.owns(history)

    def may_decide(self, history: History, kind: PendingKind) -> bool:
        """In a run that they may read."""
        return self.operator or (self.owns(history) if kind == "question" else self.approver)

    def listed_owner(self, asked: str | None) -> str | None:
        """Whose runs or conversations a listing has, when a request asks for this owner's."""
        if self.operator:
            return asked
        if asked not in (None, self.name):
            raise Refused(403, "Only an operator may list what belongs to others.")
        return self.name
