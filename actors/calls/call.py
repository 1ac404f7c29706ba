"""A request to run something. It does nothing until a context or an app is given it."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from actors.calls.limits import Limits, Restart
from actors.values.copying import BadValue, Copier, Portable, exact
from actors.values.keywords import checks_keywords
from actors.values.options import require_type, strings
from actors.values.signature import Signature

T = TypeVar("T", covariant=True)


CallKind = Literal["skill", "tool", "agent", "message"]


class CallTarget:
    """What a call is addressed to: a skill, a tool, a MiniAgent's description or an Actor."""

    __slots__ = ()
    name: str
    signature: Signature
    kind: ClassVar[CallKind] = "skill"

    def checked(self, value: Any, found: list[Portable] | None = None) -> Any:
        """A copy of a value that is to be a call's result. Raises `BadValue` if it does not fit."""
        return self.signature.returned(value, [] if found is None else found)


class Options(Struct, frozen=True):
    goal: str | None = None
    constraints: tuple[str, ...] = ()
    limits: Limits | None = None
    restart: Restart | None = None
    shared: Mapping[str, Any] = {}
    only: tuple[str, ...] | None = None
    presumes: tuple[str, ...] = ()
    blind: bool = False


NO_OPTIONS = Options()


class Call(Generic[T]):
    """A request to run something. Nothing happens until `ctx.call` or `app.run` is given it.

    Calling a skill or a tool makes one. This constructor goes by name: `Call("search", query="actors")`.
    """

    __slots__ = ("_receipt", "args", "kwargs", "opts", "submitted", "target")

    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    target: CallTarget | str
    opts: Options
    submitted: bool
    _receipt: Call[Any] | bool  # True in a receipt itself

    def __init__(self: Call[Any], name: str, /, **arguments: Any) -> None:
        if not isinstance(name, str):
            raise TypeError("Call(...) takes a name. If you have the skill or tool itself, just call it.")
        self._address(exact(name), (), arguments)

    def _address(self, target: CallTarget | str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Self:
        self.target, self.args, self.kwargs = target, args, kwargs
        self.opts = NO_OPTIONS
        self.submitted = False
        return self

    @property
    def name(self) -> str:
        """The name of the skill, tool, MiniAgent or Actor that it is addressed to."""
        return self.target if isinstance(self.target, str) else self.target.name

    @property
    def arguments(self) -> dict[str, Any]:
        """Its arguments by name, as they were given: unchecked, and without defaults."""
        if isinstance(self.target, str):
            return dict(self.kwargs)
        return self.target.signature.named(self.args, self.kwargs)

    @checks_keywords("call.options")
    def options(
        self,
        *,
        goal: str | None = None,
        constraints: str | Iterable[str] = (),
        limits: Limits | None = None,
        restart: Restart | None = None,
        shared: Mapping[str, Any] | None = None,
        only: str | Iterable[str] | None = None,
        presumes: str | Iterable[str] = (),
        blind: bool | None = None,
    ) -> Self:
        """Return a copy of this call with other options.

            await ctx.call(research("tides").options(goal="Find the cause", limits=Limits(timeout=30)))

        Args:
            goal: What this call is for. The root's goal and the caller's travel with it.
            constraints: Rules in words, added to those that it inherits.
            limits: Bounds on it and everything below it. They can only tighten.
            restart: When to start it again.
            shared: Entries to add to the snapshot that it sees.
            only: The keys of the snapshot that it may see.
            presumes: Statements that the goal argues for, which then earn no support below it.
            blind: Start it without the caller's exposure. You vouch that it is told nothing from those
                sources.

        Raises `TypeError` for an option of the wrong type.
        """
        self.submitted = True  # only the copy warns if it is never run
        require_type("options(goal=)", goal, str)
        require_type("options(limits=)", limits, Limits)
        require_type("options(restart=)", restart, Restart)
        require_type("options(shared=)", shared, Mapping)
        require_type("options(blind=)", blind, bool)
        old = self.opts
        new = Options(
            goal=old.goal if goal is None else exact(goal),
            constraints=old.constraints + strings("options(constraints=)", constraints),
            limits=old.limits.tightened_by(limits) if old.limits else limits,
            restart=restart or old.restart,
            shared={**old.shared, **(shared or {})},
            only=old.only if only is None else strings("options(only=)", only),
            presumes=old.presumes + strings("options(presumes=)", presumes),
            blind=old.blind if blind is None else blind,
        )
        clone = object.__new__(type(self))._address(self.target, self.args, self.kwargs)
        clone.opts = new
        return clone

    def receipt(self, brief: bool = False) -> Call[Any]:
        """A cached read-only copy, for a result that is passed on. With `brief` it has no arguments."""
        if not brief and (known := getattr(self, "_receipt", None)) is not None:
            return self if known is True else known
        clone = call_to(self.target, (), {})
        clone.submitted = clone._receipt = True
        if not brief:
            with suppress(BadValue):  # arguments that cannot be copied are why this call was refused
                clone.kwargs = Copier(freezing=True, brief=True)(self.arguments)
            clone.opts, self._receipt = replace(self.opts, shared={}), clone
        return clone

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in self.arguments.items())})"

    def __del__(self) -> None:
        if not getattr(self, "submitted", True):
            warnings.warn(
                f"{self.name}(...) was never run. Calling it only describes a call; "
                f"to run it, write: await ctx.call({self.name}(...))",
                RuntimeWarning,
                stacklevel=2,
            )

    if not TYPE_CHECKING:  # so that `await some_skill()` is a type error as well

        def __await__(self):
            self.submitted = True
            raise TypeError(
                f"A Call cannot be awaited. In a skill, write: await ctx.call({self.name}(...)). "
                f"Outside one: await app.run({self.name}(...))"
            )


def call_to(target: CallTarget | str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Call[Any]:
    return object.__new__(Call)._address(target, args, kwargs)


def require_call(call: object) -> None:
    """Raise a helpful TypeError unless this is a `Call`, which then counts as submitted."""
    if isinstance(call, Call):
        call.submitted = True
        return
    if isinstance(call, CallTarget):
        raise TypeError(f"Pass a call, not {call.name} itself: {call.name}(...)")
    if inspect.iscoroutine(call):
        call.close()
    raise TypeError(
        f"Expected a Call, got {type(call).__name__}. Decorate the function with @skill or @tool and "
        'pass what calling it returns, or go by name: Call("name", argument=...)'
    )
