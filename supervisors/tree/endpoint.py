"""A target that lives in the run, and so has a say in the calls that it gets."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from actors.calls.call import CallTarget
from actors.definitions.skill import Definition
from supervisors.policy.refusal import Refusal
from supervisors.tree.invocation import Invocation


class Endpoint(CallTarget, ABC):
    kind = "message"
    definition: Definition
    """Where its grants, limits and restarts come from."""

    @abstractmethod
    def check(self, message: Invocation) -> Refusal | None:
        """Whether its sender may send it."""

    @abstractmethod
    def post(self, message: Invocation) -> None:
        """This call has been admitted."""

    @abstractmethod
    def ahead_of(self, message: Invocation) -> Invocation | None:
        """The call in hand, if this one is queued behind it."""

    @abstractmethod
    def queued_behind(self, message: Invocation) -> Iterable[Invocation]: ...
