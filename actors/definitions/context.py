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
from actors.definitions.skill import Actor
from actors.evidence.claims import Answer, Claim, Kind
from actors.evidence.support import Support
from actors.model.protocol import Model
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
Source = Citable | Call[Any]
MergeRules = Mapping[str, Callable[[Any, Any], Any]]


class GatherOptions(TypedDict, total=False):
    concurrency: int | None
    limits: Limits | None
    fail_fast: bool


class Handle(Protocol[T_co]):
    """A call that is under way, as `ctx.spawn` returns it."""

    async def result(self) -> Result[T_co]:
        """Wait for the call and return its `Result`. Its failure then no longer fails this skill."""

    def cancel(self) -> None:
        """Stop the call and everything below it. If it has already ended, its result stands."""


class Context(Protocol):
    """The first parameter of every skill, through which it makes calls and claims.

        @skill(uses=[search])
        async def research(ctx: Context, topics: list[str]) -> list[str]:
            results = await ctx.gather([search(topic) for topic in topics])
            return [result.value for result in results if result.status == "ok"]

    Once its call has ended, starting anything through it raises `RuntimeError`.
    """

    @property
    def root_goal(self) -> str:
        """The user's goal for the whole run."""

    @property
    def caller_goal(self) -> str:
        """The goal of the call that made this one."""

    @property
    def goal(self) -> str:
        """What this call is for, as set by `call.options(goal=...)` or inherited."""

    @property
    def constraints(self) -> tuple[str, ...]:
        """Every constraint that binds this call, from the user and from each caller above."""

    @property
    def path(self) -> Path:
        """The names from the root down to this call."""

    @property
    def remaining(self) -> Limits:
        """What is left of each limit, counted from here."""

    @property
    def shared(self) -> Mapping[str, Any]:
        """The shared snapshot. Writing to it, or to a value in it, raises `TypeError`."""

    def share(self, /, **values: Any) -> None:
        """Add `values` to the snapshot that this call and its later children see.

        Raises `ValueError` for a key that was given to the run, or a value that is not data.
        """

    async def call(self, call: Call[T]) -> T:
        """Run a call and return its value: `hits = await ctx.call(search("tides"))`.

        Raises `CallFailed` if it does not end `ok`, or its subclass `Refused` if a rule refused it.
        """

    async def attempt(self, call: Call[T]) -> Result[T]:
        """Run a call and return its `Ok` or `Err`. A failure is not raised."""

    def spawn(self, call: Call[T]) -> Handle[T]:
        """Start a call now and return its `Handle`. This skill does not end before the call does.

        If the call fails and nobody has asked for its result, this skill fails too.
        """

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
        """Run calls concurrently, and return an `Ok` or `Err` for each, in the order given.

            results = await ctx.gather([fetch(url) for url in urls], concurrency=4)

        Args:
            calls: Any iterable of calls. A tuple gives a tuple, typed item by item.
            concurrency: How many may run at once.
            limits: One budget for all of them together.
            fail_fast: Cancel the rest at the first failure.
        """

    def as_completed(
        self, calls: Iterable[Call[T]], *, concurrency: int | None = None
    ) -> AbstractAsyncContextManager[AsyncIterator[Result[T]]]:
        """Run calls, at most `concurrency` at once, and iterate over the results as they end.

            async with ctx.as_completed(calls) as results:
                async for result in results:
                    ...

        Leaving the block cancels those that have not ended.
        """

    async def start(self, actor: Callable[P, Actor[A, B]], /, *args: P.args, **kwargs: P.kwargs) -> Ref[A, B]:
        """Start an Actor with these constructor arguments, and return its `Ref`.

        It stops when this call ends. Raises `TypeError` for anything but an Actor class.
        """

    def merge(self, results: Iterable[Result[Any]], rules: MergeRules | None = None) -> dict[str, Any]:
        """Join the mapping or struct values of `results` into one dict.

        `rules` maps a key to a function that combines two of its values. Raises `MergeConflict` if two
        results differ on a key that has no rule.
        """

    def claim(
        self,
        statement: str,
        kind: Kind = Kind.INFERENCE,
        cites: Citable | Iterable[Citable] = (),
        supports: bool = True,
    ) -> Claim:
        """Record a stand on `statement`, and return the `Claim`.

        Args:
            kind: `INFERENCE`, `HYPOTHESIS` or `RECOMMENDATION`. `FACT` and `DECISION` raise `ValueError`.
            cites: The results, claims and people's answers that it rests on. To cite a result is to cite its
                topmost claims of the same statement or, if it has none, all its facts and claims.
            supports: False to speak against the statement.
        """

    def support(self, statement: str, given: str | Iterable[str] = ()) -> Support:
        """Count the support for `statement` among the claims that this call has made or received.

        `given` names sources that everyone was handed, which then count for nobody. The user's goal and
        constraints are always given. A count builds on earlier ones, so it is cheap to ask in a loop.
        """

    async def verify(
        self,
        statement: str,
        sources: Source | Iterable[Source] | None = None,
        *,
        model: Model | str | Sequence[Model | str] | None = None,
        most: int = 20,
    ) -> Support:
        """Have each source judged apart, and count those that are for `statement` and against it.

            support = await ctx.verify("The outage began at 02:10")

        A judge is a MiniAgent that sees only the statement and its source's text. What could not be judged
        is listed in the `findings`, and `exact` is then false.

        Args:
            sources: Results, facts, or calls to make. The default is what this call and those below it read.
            model: The judges' model. The default is the app's.
            most: How many sources are judged. If there are more, the most relevant are chosen.
        """

    def decide(self, statement: str, require: int = 2, given: str | Iterable[str] = ()) -> Claim:
        """Record a decision if independent support reaches `require` and exceeds the opposition.

        Otherwise raise `InsufficientEvidence`.
        """

    async def ask_user(self, question: str) -> Answer:
        """Wait for a person's answer. The run needs a store, and may be suspended meanwhile."""
