"""What a skill can do while it runs."""
# A tuple of calls is also an iterable of calls, and only `gather` tells them apart.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from actors.calls.call import Call
from actors.calls.limits import Limits
from actors.calls.mailbox import Ref
from actors.calls.result import Result
from actors.calls.support import Support
from actors.definitions.skill import Actor
from actors.evidence.claims import Answer, Claim, Kind
from actors.values.ids import Path

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
E = TypeVar("E")

Citable = Answer | Claim | Result[Any]
MergeRules = Mapping[str, Callable[[Any, Any], Any]]


class GatherOptions(TypedDict, total=False):
    concurrency: int | None
    limits: Limits | None
    fail_fast: bool


class Handle(Protocol[T_co]):
    """A call that is under way."""

    async def result(self) -> Result[T_co]:
        """Wait for it. Its failure is then yours to handle, and no longer fails the skill."""

    def cancel(self) -> None: ...


class Context(Protocol):
    """The first parameter of every skill."""

    @property
    def root_goal(self) -> str: ...
    @property
    def caller_goal(self) -> str: ...
    @property
    def goal(self) -> str: ...
    @property
    def constraints(self) -> tuple[str, ...]: ...
    @property
    def path(self) -> Path:
        """The names from the root down to this call."""

    @property
    def remaining(self) -> Limits:
        """What is left of each limit, counted from here."""

    @property
    def shared(self) -> Mapping[str, Any]:
        """The read-only snapshot."""

    def share(self, /, **values: Any) -> None:
        """Make a new version of the snapshot, for this actor and its later children."""

    async def call(self, call: Call[T]) -> T:
        """Run a call and return its value, or raise `CallFailed`."""

    async def attempt(self, call: Call[T]) -> Result[T]:
        """Run a call and return how it ended."""

    def spawn(self, call: Call[T]) -> Handle[T]:
        """Start a call now. This skill does not end before it does."""

    @overload
    async def gather(
        self, calls: tuple[Call[A], Call[B]], **options: Unpack[GatherOptions]
    ) -> tuple[Result[A], Result[B]]: ...
    @overload
    async def gather(
        self, calls: tuple[Call[A], Call[B], Call[C]], **options: Unpack[GatherOptions]
    ) -> tuple[Result[A], Result[B], Result[C]]: ...
    @overload
    async def gather(
        self, calls: tuple[Call[A], Call[B], Call[C], Call[D]], **options: Unpack[GatherOptions]
    ) -> tuple[Result[A], Result[B], Result[C], Result[D]]: ...
    @overload
    async def gather(
        self, calls: tuple[Call[A], Call[B], Call[C], Call[D], Call[E]], **options: Unpack[GatherOptions]
    ) -> tuple[Result[A], Result[B], Result[C], Result[D], Result[E]]: ...
    @overload
    async def gather(
        self, calls: tuple[Call[T], ...], **options: Unpack[GatherOptions]
    ) -> tuple[Result[T], ...]: ...
    @overload
    async def gather(self, calls: Iterable[Call[T]], **options: Unpack[GatherOptions]) -> list[Result[T]]: ...
    async def gather(self, calls: Iterable[Call[Any]], **options: Unpack[GatherOptions]) -> Sequence[Any]:
        """Run calls side by side, and return their results in the order given.

        `concurrency` bounds how many run at once, `limits` is one budget for all of them, and with
        `fail_fast` the first failure cancels the rest.
        """

    def as_completed(
        self, calls: Iterable[Call[T]], *, concurrency: int | None = None
    ) -> AbstractAsyncContextManager[AsyncIterator[Result[T]]]:
        """Iterate over results as the calls end. Leaving the block cancels the rest."""

    async def start(self, actor: Callable[P, Actor[A, B]], /, *args: P.args, **kwargs: P.kwargs) -> Ref[A, B]:
        """Start an Actor. It stops when this call ends."""

    def merge(self, results: Iterable[Result[Any]], rules: MergeRules | None = None) -> dict[str, Any]:
        """Join mapping or struct outputs. `rules` says how to combine two values of a key."""

    def claim(
        self,
        statement: str,
        kind: Kind = Kind.INFERENCE,
        cites: Citable | Iterable[Citable] = (),
        supports: bool = True,
    ) -> Claim:
        """Take a stand for or against a statement, on the grounds of these results and claims."""

    def support(self, statement: str, given: str | Iterable[str] = ()) -> Support:
        """Count the claims that this actor has made or received. `given` sources count for nobody."""

    def decide(self, statement: str, require: int = 2, given: str | Iterable[str] = ()) -> Claim:
        """Record a decision if independent support reaches `require` and exceeds the opposition.

        Otherwise raise `InsufficientEvidence`.
        """

    async def ask_user(self, question: str) -> Answer:
        """Wait for a person's answer. The run needs a store, and may be suspended meanwhile."""
