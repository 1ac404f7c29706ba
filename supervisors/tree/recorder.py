"""The seam through which calls are recorded, and answered from the record."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, Protocol, TypeVar

from actors.calls.call import Call
from actors.calls.result import Error, Pending, Result

# It is always `Invocation`, which is defined after the things that it holds.
Node = TypeVar("Node", contravariant=True)


class Recall(Enum):
    """What the record says of a call that has been here before."""

    ANSWERED = auto()  # the recorder has dealt with it, and there is nothing to admit
    CONTINUED = auto()  # it was interrupted, so it is admitted again but not counted again
    REPLAYED = auto()  # it runs again only to bring state back, and is not judged


class Recorder(Protocol[Node]):
    """It keeps what it likes in `Invocation.record`. Calls below one with no record are not looked up."""

    durable: bool
    """Whether what it records outlasts the process. Only then can a run wait for a person."""

    @property
    def is_open(self) -> bool:
        """False once a write has failed, or the run has ended or been put away."""

    def lookup(self, node: Node, well_formed: bool, stopping: bool) -> Recall | None:
        """Called before admission. It may give the call the id that it had, or its recorded result."""

    def expect(self, parent: Node, calls: Sequence[Call[Any]]) -> None:
        """These calls are about to be submitted together."""

    def rank(self, node: Node) -> int:
        """Where a call that was answered from the record first came among its siblings' results."""

    def admitted(self, node: Node) -> None:
        """Called only for a call that has a record, or that may restart."""

    def started(self, node: Node) -> None: ...

    def postpones_stop(self, node: Node, stop: Callable[[], None]) -> bool:
        """Code cancels this call. One that follows an earlier run may go on, until `stop` is called."""

    def stopping(self, node: Node) -> None: ...

    def restarted(self, node: Node, error: Error) -> None: ...

    def ended(self, node: Node, result: Result[Any]) -> None: ...

    def record(self, node: Node, happening: object) -> None:
        """Anything else that happens during a call, such as a claim or a model's reply."""

    async def flushed(self, sync: bool = False) -> None:
        """Wait until all that was recorded survives the process and, with `sync`, a loss of power.

        If it cannot be written, the run has been halted.
        """

    def halted(self, pending: tuple[Pending, ...]) -> None:
        """The run is being put away. What happens from here on is no part of its history."""
