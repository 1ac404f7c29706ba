"""Skills and Actors, and the decorator that defines them."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Coroutine, Iterable
from fnmatch import fnmatchcase
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    get_args,
    get_origin,
    overload,
)

from msgspec import Struct

from actors.calls.call import Call, CallTarget, call_to
from actors.calls.limits import Limits, Restart
from actors.definitions.restrictions import Restriction, patterns_by_tool, split_pattern
from actors.model.protocol import ToolSpec
from actors.values.keywords import checks_keywords
from actors.values.options import require_type
from actors.values.signature import Signature, declared, resolved, written

if TYPE_CHECKING:
    from actors.definitions.context import Context

P = ParamSpec("P")
R = TypeVar("R")
M = TypeVar("M")
A = TypeVar("A", bound="Actor[Any, Any]")


class Definition(CallTarget):
    """A named entry of the registry."""

    uses: tuple[Use, ...] = ()
    restrictions: tuple[Restriction, ...] = ()
    limits: Limits | None = None
    restart: Restart | None = None
    open_to_all = False  # whether any skill may call it, with no grant
    offered: ToolSpec | None = None  # a cache of its description for models

    def __init__(self, source: Any, name: str | None) -> None:
        self.name = getattr(source, "__name__", "") if name is None else name
        if not isinstance(self.name, str) or not re.fullmatch(r"\w[\w.:/-]{0,127}", self.name):
            raise ValueError(
                f"{self.name!r} cannot be a name. Pass name=, with up to 128 letters, digits and _ . : / -"
            )
        # What a callable object does is told on its `__call__`, or else on its class.
        own = None if hasattr(source, "__name__") else written(source).__doc__
        self.__doc__ = own or source.__doc__
        self.description = inspect.cleandoc(self.__doc__ or "")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class WithTools(Struct, frozen=True):
    """In `uses`: the skill itself and, indirectly, every tool that it reaches."""

    skill: Definition


class Narrowed(Definition):
    """In `uses`: as the text `bash(git:*)`, but it brings the tool with it."""

    def __init__(self, tool: Definition, pattern: str) -> None:
        self.tool, self.name = tool, f"{tool.name}({pattern})"


class Delegator(Definition):
    """A definition that may make calls of its own."""

    def __init__(
        self, source: Any, name: str | None, uses: Uses, limits: Limits | None, restart: Restart | None
    ) -> None:
        super().__init__(source, name)
        require_type("@skill(limits=)", limits, Limits)
        require_type("@skill(restart=)", restart, Restart)
        self.uses, self.restrictions = without_patterns(read_uses(uses))
        self.limits, self.restart = limits, restart

    @property
    def with_tools(self) -> WithTools:
        """For `uses=`: this skill, and permission to cause every tool that it reaches."""
        return WithTools(self)


class Skill(Delegator, Generic[P, R]):
    """What `@skill` makes of an async function. Calling it gives a `Call` and runs nothing yet."""

    def __init__(self, fn: Callable[..., Coroutine[Any, Any, R]], **options: Any) -> None:
        super().__init__(fn, **options)
        _require_handler(fn, f"async def {self.name}(ctx: Context, ...)", position=0)
        self.signature = Signature(self.name, fn, hidden=1)
        self.fn = self.signature.with_defaults(fn)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[R]:
        return call_to(self, args, kwargs)


class Actor(Generic[M, R]):
    """A skill that keeps state in `self` and handles one message at a time.

        @skill
        class Counter(Actor[int, int]):
            total = 0

            async def receive(self, ctx: Context, message: int) -> int:
                self.total += message
                return self.total

    Start one with `ref = await ctx.start(Counter)`, and ask it with `await ctx.call(ref.message(1))`.
    """

    with_tools: ClassVar[WithTools]

    def __init__(self) -> None: ...

    async def receive(self, ctx: Context, message: M) -> R:
        """Handle one message and return the reply. `ctx` is valid for this message only."""
        raise NotImplementedError


class ActorDefinition(Delegator):
    def __init__(self, cls: type[Actor[Any, Any]], **options: Any) -> None:
        super().__init__(cls, **options)
        shape = "async def receive(self, ctx: Context, message)"
        parameters = list(declared(cls.receive).parameters)
        if cls.receive is Actor.receive or len(parameters) != 3:
            raise TypeError(f"The Actor {self.name!r} needs a method: {shape}")
        _require_handler(cls.receive, shape, position=1)
        bases = (base for owner in cls.__mro__ for base in vars(owner).get("__orig_bases__", ()))
        message, reply = next((get_args(base) for base in bases if get_origin(base) is Actor), (Any, Any))
        self.signature = Signature(self.name, cls.receive, 2, {parameters[2]: message, "return": reply})
        self.constructor = Signature(self.name, cls.__init__, hidden=1)
        self._cls = cls

    def cls(self, /, **arguments: Any) -> Actor[Any, Any]:
        """A new instance."""
        return self._cls(**self.constructor.completed(arguments))


Use: TypeAlias = Definition | WithTools | str
Usable: TypeAlias = Use | type[Actor[Any, Any]]
Uses: TypeAlias = Usable | Iterable[Usable | Iterable[Usable]]


def definition_of(thing: object) -> Definition:
    found = vars(thing).get("_definition") if isinstance(thing, type) else thing
    if not isinstance(found, Definition):
        if isinstance(thing, Call):
            thing.submitted = True
            raise TypeError(f"Pass {thing.name} itself here, without calling it.")
        label = getattr(thing, "__name__", type(thing).__name__)
        raise TypeError(f"{label!r} is not a skill or a tool. Decorate it with @skill or @tool.")
    return found


def read_uses(uses: Uses) -> tuple[Use, ...]:
    if isinstance(uses, Iterable) and not isinstance(uses, str | type):
        return tuple(use for item in uses for use in read_uses(item))
    return (uses if isinstance(uses, str | WithTools) else definition_of(uses),)


def without_patterns(uses: tuple[Use, ...]) -> tuple[tuple[Use, ...], tuple[Restriction, ...]]:
    """The same with whole tools in the place of patterns, and what those patterns say."""
    names = [use if isinstance(use, str) else getattr(use, "name", "") for use in uses]
    if not any("(" in name for name in names):
        return uses, ()
    whole = [name for name, pattern in map(split_pattern, names) if pattern is None]
    restrictions = tuple(
        Restriction(tool, patterns, "favoured" if any(fnmatchcase(tool, w) for w in whole) else "granted")
        for tool, patterns in patterns_by_tool(names).items()
    )
    plain = (
        use.tool if isinstance(use, Narrowed) else split_pattern(use)[0] if isinstance(use, str) else use
        for use in uses
    )
    return tuple(dict.fromkeys(plain)), restrictions


def _require_handler(fn: Any, shape: str, position: int) -> None:
    parameters = list(declared(fn).parameters.values())[position:]
    if not (inspect.iscoroutinefunction(fn) and parameters and _takes_context(parameters[0], fn)):
        raise TypeError(f"A skill is written as: {shape}. For a plain function, use @tool.")


def _takes_context(parameter: inspect.Parameter, fn: Any) -> bool:
    if parameter.annotation is parameter.empty or "Context" in str(parameter.annotation):
        return True
    try:
        hint = resolved(parameter.annotation, fn)
    except NameError:  # imported under another name, for type checkers only or within a function
        return parameter.name.strip("_") in ("ctx", "context") or parameter.annotation == "Any"
    return hint is Any or "Context" in str(hint)


class _SkillDecorator(Protocol):
    @overload
    def __call__(self, source: type[A], /) -> type[A]: ...
    @overload
    def __call__(
        self, source: Callable[Concatenate[Context, P], Coroutine[Any, Any, R]], /
    ) -> Skill[P, R]: ...


@overload
def skill(source: type[A], /) -> type[A]: ...
@overload
def skill(source: Callable[Concatenate[Context, P], Coroutine[Any, Any, R]], /) -> Skill[P, R]: ...
@overload
def skill(
    *, uses: Uses = (), name: str | None = None, limits: Limits | None = None, restart: Restart | None = None
) -> _SkillDecorator: ...
@checks_keywords("skill")
def skill(
    source: Any = None,
    /,
    *,
    uses: Uses = (),
    name: str | None = None,
    limits: Limits | None = None,
    restart: Restart | None = None,
) -> Any:
    """Define a skill from `async def f(ctx, ...)` or an `Actor` class, with or without parentheses.

        @skill(uses=[search], limits=Limits(max_calls=20))
        async def research(ctx: Context, topic: str) -> list[str]:
            return await ctx.call(search(topic))

    Args:
        uses: The skills and tools that it may call, as objects, names or globs.
        name: Its registered name. The default is that of the function or class.
        limits: Bounds on each call of it, and on everything below that call.
        restart: When to start a call of it again.

    Returns a `Skill`, or the Actor class itself. Raises `TypeError` if the function is not async or does
    not take `ctx` first.
    """
    options: dict[str, Any] = {"uses": uses, "name": name, "limits": limits, "restart": restart}

    def define(source: Any) -> Any:
        if not callable(source) or (isinstance(source, type) and not issubclass(source, Actor)):
            raise TypeError("@skill takes an async function or an Actor class. Options go by name.")
        if not isinstance(source, type):
            return Skill(source, **options)
        definition = ActorDefinition(source, **options)
        source._definition, source.with_tools = definition, definition.with_tools  # type: ignore[attr-defined]
        return source

    return define if source is None else define(source)
