"""Tools: plain functions, and the only way to touch the world."""

from __future__ import annotations

import re
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import (
    Any,
    Concatenate,
    Generic,
    NamedTuple,
    ParamSpec,
    Protocol,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from actors.calls.call import Call, call_to
from actors.definitions.skill import Definition
from actors.definitions.source_template import template_fields
from actors.definitions.untrusted_fields import require_fields
from actors.values.keywords import checks_keywords
from actors.values.options import strings
from actors.values.signature import Signature, declared, is_async, is_deps

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

_ONLY_A_PATH = re.compile(r"\{(?:\w*_)?(?:path|file|file_?name|filepath)\}")


class Excerpt(NamedTuple):
    """A paragraph of a tool's result, and the `text` in it that comes from a source of its own."""

    source: str
    paragraph: str
    text: str
    surroundings: str = ""
    """That text with what stands around it in the source. It finds copies, and is shown to nobody."""


class ToolOptions(TypedDict, total=False):
    name: str | None
    read_only: bool
    idempotent: bool
    source: str | None
    evidence: bool
    untrusted: bool | Sequence[str]
    targets: Sequence[str] | None


@checks_keywords("tool")
class Tool(Definition, Generic[P, R]):
    """What `@tool` makes of a function. Calling it gives a `Call`, and `fn` is the plain function."""

    kind = "tool"
    notes: tuple[str, str] | None = None
    """The toolset that it is from, and what its provider says of all its tools. A model gets that as data."""
    root: str | None = None
    """The folder that its files are named relative to, if it has one of its own."""
    changes_files = False
    """Whether it may change files that its source does not name, as a shell does."""
    reads_files = False
    """Whether it may read files that its source does not name, as a search does."""
    vouches = True
    """Whether the trusted part of its result vouches for values. Files and a shell's output do not."""
    hinted_read_only = False
    """Whether its provider says that it only reads. That is believed for choosing its `targets` alone."""
    denied_patterns: Sequence[tuple[str, object]] = ()
    """The calls that nobody may make: each a pattern, and the place that denies it."""
    restricted_like: str | None = None
    """A tool whose results this one can also give. A policy that denies or holds that one covers this too."""
    how_patterns_fit = "This tool takes no patterns."

    def __init__(
        self,
        fn: Callable[..., R],
        *,
        name: str | None = None,
        read_only: bool = False,
        idempotent: bool = False,
        source: str | None = None,
        evidence: bool = True,
        untrusted: bool | Sequence[str] = False,
        targets: Sequence[str] | None = None,
    ) -> None:
        if isinstance(fn, Definition) or not callable(fn):
            raise TypeError("@tool takes a plain function. Options go by name: @tool(name=...)")
        super().__init__(fn.func if isinstance(fn, partial) else fn, name)
        first = next(iter(declared(fn).parameters.values()), None)
        if first and first.name == "ctx":
            raise TypeError(
                f"The tool {self.name!r} cannot take ctx. Use @skill to make calls, "
                "or a first parameter typed Deps[...] for a connection or a user."
            )
        self.is_async = is_async(fn)
        self.takes_deps = first is not None and is_deps(first, fn)
        self.signature = Signature(self.name, fn, hidden=self.takes_deps)
        self.fn = self.signature.with_defaults(fn)
        self.read_only, self.idempotent, self.source, self.evidence = read_only, idempotent, source, evidence
        self.untrusted = untrusted if isinstance(untrusted, bool) else strings("tool(untrusted=)", untrusted)
        self.targets = None if targets is None else strings("tool(targets=)", targets)
        self._require_parameters(f"source={source!r}", self.naming)
        self._require_parameters("targets=", self.targets or ())
        if not isinstance(self.untrusted, bool):
            require_fields(self.name, self.untrusted, self.signature)

    def _require_parameters(self, option: str, names: Sequence[str]) -> None:
        for name in names:
            if name not in self.signature.names:
                raise ValueError(
                    f"{option} names {name!r}, but the parameters of {self.name!r} are: "
                    + (", ".join(self.signature.names) or "none")
                )

    def how_to_declare(self, targets: Sequence[str]) -> str:
        """The line that says which of its arguments are `targets`, in the terms of whoever can write it."""
        return f"@tool(targets={list(targets)!r})"

    @property
    def parameter_names(self) -> list[str]:
        """The names that `targets` can choose from."""
        return list(self.signature.names)

    @property
    def has_effect(self) -> bool:
        """Whether running it twice could do something twice."""
        return not (self.read_only or self.idempotent)

    @cached_property
    def naming(self) -> list[str]:
        """The parameters that name its source. Any others may carry what the caller knows."""
        return template_fields(self.source or "")

    @cached_property
    def names_a_path(self) -> bool:
        """Whether its source is a file although the template lacks "file:", as "{path}" does."""
        return bool(_ONLY_A_PATH.fullmatch(self.source or ""))

    @cached_property
    def uses_files(self) -> bool:
        """Whether it may read or write files on this machine."""
        names_a_file = self.names_a_path or (self.source or "").startswith("file:")
        return self.changes_files or self.reads_files or names_a_file

    @property
    def writes_files(self) -> bool:
        """Whether it may change files on this machine."""
        return self.uses_files and not self.read_only

    def writes(self, arguments: Mapping[str, Any]) -> bool:
        """Whether a call with these arguments counts as writing to its source."""
        return bool(self.source) and not self.read_only

    def also_reads(self, arguments: Mapping[str, Any]) -> Sequence[str]:
        """Further sources that go into the result of such a call, and that cannot be told apart there."""
        return ()

    async def excerpts(self, value: Any) -> Sequence[Excerpt]:
        """The parts of a result that are facts by themselves, as the matches of a search are."""
        return ()

    def reason_to_hold(self, arguments: Mapping[str, Any]) -> str | None:
        """Why a person must approve this call whatever the policy says. Only with `changes_files`."""
        return None

    def fits(self, arguments: Mapping[str, Any], patterns: Sequence[str]) -> bool:
        """Whether such a call surely does only what these patterns name, as `git:*` names git's commands."""
        return False

    def may_fit(self, arguments: Mapping[str, Any], pattern: str) -> bool:
        """Whether such a call may do what the pattern names."""
        return True

    def pattern_for(self, arguments: Mapping[str, Any]) -> str:
        """A pattern that would allow such a call, for a refusal to suggest."""
        return "*"

    def line_numbers(self, arguments: Mapping[str, Any], text: str) -> range:
        """Where the lines of a result stand in their file, for a model to see. Most results have none."""
        return range(0)

    def source_of(self, arguments: Mapping[str, Any]) -> str:
        """The source that a call with these arguments names. Raises `ValueError` if they do not fit."""
        if not self.source:
            return self.name
        try:
            return self.source.format_map({**self.signature.defaults, **arguments})
        except (LookupError, AttributeError, TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"source={self.source!r} does not fit these arguments: {error!r}") from None

    @overload
    def __call__(self: Tool[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs) -> Call[T]: ...
    @overload
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[R]: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Call[Any]:
        return call_to(self, args, kwargs)


def folder_of(definitions: Iterable[Definition]) -> str | None:
    """The folder that the built-in tools among these work in, if they share one."""
    roots = {each.root for each in definitions if isinstance(each, Tool) and each.reads_files and each.root}
    return roots.pop() if len(roots) == 1 else None


class _Anything:
    """For the overloads of `tool`: matches only a parameter typed `Any` or `object`."""


class _OnlyDeps:
    """Also fits a parameter typed `Deps[...]`."""

    def _injected(self) -> None: ...


class _ToolDecorator(Protocol):
    @overload
    def __call__(self, fn: Callable[Concatenate[_Anything, P], R], /) -> Tool[..., R]: ...
    @overload
    def __call__(self, fn: Callable[Concatenate[_OnlyDeps, P], R], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, fn: Callable[P, R], /) -> Tool[P, R]: ...


@overload
def tool(fn: Callable[Concatenate[_Anything, P], R], /, **options: Unpack[ToolOptions]) -> Tool[..., R]: ...
@overload
def tool(fn: Callable[Concatenate[_OnlyDeps, P], R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(fn: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> _ToolDecorator: ...
@checks_keywords("tool")
def tool(fn: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Define a tool from a sync or async function. Tools are the only way to touch the world.

        @tool(read_only=True, source="file:{path}")
        def read(path: str) -> str:
            return Path(path).read_text()

    A model sees the function's docstring and parameters. Arguments are checked against its annotations.

    Args:
        name: Its registered name. The default is the function's.
        read_only: It changes nothing, so it may run again.
        idempotent: Running it twice does the same as once, so it may run again.
        source: A template over its arguments that names what it reads or writes.
        evidence: False for a listing or an index, whose result is no fact.
        untrusted: Outsiders can write its result, or the fields of it that are listed. A model that has
            read such text can act unasked only on targets that the user or a trusted result named.
        targets: The arguments that say where its effect goes, or what it acts on. The default is all of
            them, or for a read-only tool those that are URLs.

    Returns a `Tool`. Raises `TypeError` if the function takes `ctx`, and `ValueError` if an option names a
    parameter or a field that it lacks.
    """
    return (lambda fn: Tool(fn, **options)) if fn is None else Tool(fn, **options)
