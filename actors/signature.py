"""A function's parameters: binding, checking and describing them."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, Protocol, TypeAlias, TypeVar, get_type_hints

from actors.hints import Check, checker
from actors.schema import object_schema
from actors.values import BadValue, Portable, copied

T = TypeVar("T")
_DEPS = "the run's deps"

if TYPE_CHECKING:
    # To a type checker `Deps[T]` acts as T, yet differs enough for `@tool` to drop that parameter.
    class _Injected(Any, Protocol):  # type: ignore[misc]
        def _injected(self) -> None: ...

    Deps: TypeAlias = T | _Injected
else:
    Deps = Annotated[T, _DEPS]

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # There an annotation needs no quotes to name a class that is defined further down.
    declared = partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    declared = inspect.signature


def written(fn: Any) -> Any:
    """The function that the user wrote, behind any partial, decorator or callable object."""
    fn = inspect.unwrap(fn.func if isinstance(fn, partial) else fn)
    return fn if inspect.isroutine(fn) or isinstance(fn, type) else type(fn).__call__


def _evaluated(annotations: Mapping[str, Any], fn: Any) -> dict[str, Any]:
    variables = {variable.__name__: variable for variable in getattr(fn, "__type_params__", ())}
    holder = SimpleNamespace(__annotations__=annotations)
    return get_type_hints(holder, getattr(fn, "__globals__", {}), variables, include_extras=True)


def is_deps(parameter: inspect.Parameter, fn: Any) -> bool:
    try:
        hint = _evaluated({"first": parameter.annotation}, written(fn))["first"]
    except NameError:  # the T of Deps[T] need not exist at run time
        hint = parameter.annotation
        if isinstance(hint, str):
            return re.match(r"""['"]?(\w+\.)*Deps\b""", hint) is not None
    return _DEPS in getattr(getattr(hint, "__value__", hint), "__metadata__", ())


def suggestion(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


class Signature:
    """The parameters that callers see: all but the first `hidden`, which the runtime supplies."""

    def __init__(
        self, name: str, fn: Callable[..., Any], hidden: int, assumed: Mapping[str, Any] | None = None
    ) -> None:
        signature = declared(fn)
        self.name = name
        self.defaults: dict[str, Any] = {}
        self._written = written(fn)
        self._annotations = dict(assumed or {})
        self._positional: list[str] = []
        self._extra: str | None = None
        self.names: list[str] = []
        for parameter in list(signature.parameters.values())[hidden:]:
            # What a partial has bound is the operator's choice, and not for callers to change.
            if not (isinstance(fn, partial) and parameter.name in fn.keywords):
                self._add(parameter)
        self._required = [name for name in self.names if name not in self.defaults]
        if signature.return_annotation is not signature.empty:
            self._annotations["return"] = signature.return_annotation

    def _add(self, parameter: inspect.Parameter) -> None:
        name = parameter.name
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            raise TypeError(
                f"{self.name!r} must take {name!r} by name, since models and the command line have only "
                "names. Use an ordinary parameter, or a list in place of *args."
            )
        if parameter.annotation is not parameter.empty:
            self._annotations[name] = parameter.annotation
        if parameter.kind is parameter.VAR_KEYWORD:
            self._extra = name
            return
        self.names.append(name)
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            self._positional.append(name)
        if parameter.default is not parameter.empty:
            self.defaults[name] = parameter.default

    @cached_property
    def hints(self) -> dict[str, Any]:
        # Read late, so that an annotation may name a class that is defined further down.
        try:
            hints = _evaluated(self._annotations, self._written)
        except NameError as error:
            raise TypeError(
                f"The annotations of {self.name!r} are checked at run time, but {error}. "
                "Define or import it at the top level of that module, outside TYPE_CHECKING."
            ) from None
        if any(_DEPS in getattr(hint, "__metadata__", ()) for hint in hints.values()):
            raise TypeError(
                f"{self.name!r}: only the first parameter of a tool can be Deps[...], and an alias for it "
                "must be defined above the tool."
            )
        return hints

    @cached_property
    def checks(self) -> dict[str, Check]:
        return {
            name: checker(self.hints.get(name, Any)) for name in (*self.names, self._extra or "", "return")
        }

    @cached_property
    def schema(self) -> dict[str, Any]:
        schema = object_schema({name: self.hints.get(name, Any) for name in self.names}, self._required)
        return schema if self._extra else schema | {"additionalProperties": False}

    def named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        named = dict(zip(self._positional, args))  # noqa: B905  # a keyword would double its cost
        named.update(kwargs)
        return named

    def defaults_beside(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults that apply to a call with these arguments, as far as they are data."""
        applying = {}
        for name in self.defaults.keys() - arguments.keys():
            with suppress(BadValue):
                applying[name] = copied(self.defaults[name])
        return dict(sorted(applying.items()))

    def accept(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], found: list[Portable] | None = None
    ) -> dict[str, Any]:
        """Checked copies of the arguments, by name."""
        arguments = self.named(args, kwargs)
        if len(arguments) != len(args) + len(kwargs):
            twice = [name for name in self._positional[: len(args)] if name in kwargs]
            raise self._misuse(f"got {twice[0]!r} twice." if twice else "got too many arguments.")
        checks = self.checks
        for name, value in arguments.items():
            known = name in self.names
            if not known and self._extra is None:
                raise self._misuse(f"has no parameter {name!r}.{suggestion(name, self.names)}")
            try:
                arguments[name] = checks[name if known else self._extra or ""](copied(value, found))
            except Exception as error:  # copying runs the value's own code, which may raise anything
                raise BadValue(f"Argument {name!r} of {self.name!r}: {error}.") from None
        for name in self._required:
            if name not in arguments:
                raise self._misuse(f"needs the argument {name!r}.")
        return arguments

    def returned(self, value: Any, found: list[Portable]) -> Any:
        """A checked copy of a return value."""
        try:
            return self.checks["return"](copied(value, found))
        except BadValue as error:
            raise BadValue(f"The return value of {self.name!r}: {error}.") from None

    def _misuse(self, problem: str) -> BadValue:
        return BadValue(f"{self.name!r} {problem}\nCall it as {self.name}({', '.join(self.names)}).")
