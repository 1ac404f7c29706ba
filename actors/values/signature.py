"""A function's parameters: binding, checking and describing them."""

import inspect
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial, wraps
from types import NoneType, SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, Protocol, TypeAlias, TypeVar, cast, get_type_hints

from actors.values.copying import BadValue, Copier, Portable, copied, is_small_scalar
from actors.values.docstrings import parameters_in
from actors.values.encoding import to_json
from actors.values.fields import alias_of, annotated, is_field
from actors.values.options import suggestion
from actors.values.schema import object_schema
from actors.values.validation import Check, checker

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
_DEPS = "the run's deps"
_FIXED_SIZE: tuple[Any, ...] = int, float, bool, NoneType

if TYPE_CHECKING:
    # To a type checker `Deps[T]` acts as T, yet differs enough for `@tool` to drop that parameter.
    class _Injected(Any, Protocol):  # type: ignore[misc]
        def _injected(self) -> None: ...

    Deps: TypeAlias = T | _Injected
else:
    Deps = Annotated[T, _DEPS]

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # From Python 3.14 an annotation needs no quotes to name a class that is defined further down.
    declared = partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    declared = inspect.signature


def written(fn: Any) -> Any:
    """The function that the user wrote, behind any partial, decorator or callable object."""
    fn = inspect.unwrap(fn.func if isinstance(fn, partial) else fn)
    return fn if inspect.isroutine(fn) or isinstance(fn, type) else type(fn).__call__


def is_async(fn: Any) -> bool:
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def _evaluated(annotations: Mapping[str, Any], fn: Any) -> dict[str, Any]:
    variables = {variable.__name__: variable for variable in getattr(fn, "__type_params__", ())}
    holder = SimpleNamespace(__annotations__=annotations)
    return get_type_hints(holder, getattr(fn, "__globals__", {}), variables, include_extras=True)


def resolved(annotation: Any, fn: Any) -> Any:
    """What an annotation of `fn` stands for, behind quotes and aliases. Raises NameError."""
    hint = _evaluated({"it": annotation}, written(fn))["it"]
    return getattr(hint, "__value__", hint)


def is_deps(parameter: inspect.Parameter, fn: Any) -> bool:
    try:
        hint = resolved(parameter.annotation, fn)
    except NameError:  # the T of Deps[T] need not exist at run time
        hint = parameter.annotation
        if isinstance(hint, str):
            head = hint.strip("'\"").partition("[")[0]
            try:
                hint = resolved(head, fn)
            except NameError:
                return head.rpartition(".")[2] == "Deps"
    return _DEPS in getattr(hint, "__metadata__", ())


class Signature:
    """The parameters that callers see: all but the first `hidden`, which the runtime supplies."""

    def __init__(
        self, name: str, fn: Callable[..., Any], hidden: int, assumed: Mapping[str, Any] | None = None
    ) -> None:
        signature = declared(fn)
        self.name = name
        self._hidden = hidden
        self.defaults: dict[str, Any] = {}
        self._written = written(fn)
        self._annotations = dict(assumed or {})
        self._positional: list[str] = []
        self._extra: str | None = None
        self._fields: dict[str, Any] = {}  # the parameters whose default is pydantic's Field(...)
        self.names: list[str] = []
        for parameter in list(signature.parameters.values())[hidden:]:
            # What a partial has bound is the operator's choice, and not for callers to change.
            if not (isinstance(fn, partial) and parameter.name in fn.keywords):
                self._add(parameter)
        optional = {
            *self.defaults,
            *(name for name, field in self._fields.items() if not field.is_required()),
        }
        self._required = [name for name in self.names if name not in optional]
        self._aliases = {name: alias for name, field in self._fields.items() if (alias := alias_of(field))}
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
        if is_field(field := parameter.default):
            self._fields[name] = field
            if not field.is_required() and field.default_factory is None:
                self.defaults[name] = field.default
        elif parameter.default is not parameter.empty:
            self.defaults[name] = parameter.default

    @property
    def takes_any(self) -> bool:
        """Whether it has `**arguments`, and so accepts other names than its `names`."""
        return self._extra is not None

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
        return hints | {name: annotated(hints.get(name, Any), field) for name, field in self._fields.items()}

    @cached_property
    def checks(self) -> dict[str, Check]:
        return {
            name: checker(self.hints.get(name, Any)) for name in (*self.names, self._extra or "", "return")
        }

    @cached_property
    def _scalars(self) -> dict[str, Any]:
        """The parameters for which a value of exactly this type needs no copy and no other check."""
        return {name: hint for name in self.names if (hint := self.hints.get(name)) in _FIXED_SIZE}

    @cached_property
    def returned_scalar(self) -> type | None:
        """The type of which a return value needs no copy and no other check, if it has one."""
        return hint if (hint := self.hints.get("return")) in _FIXED_SIZE else None

    @cached_property
    def documented(self) -> dict[str, str]:
        """What the function's docstring says of each parameter."""
        found = parameters_in(inspect.cleandoc(self._written.__doc__ or ""))
        return {name: found[name] for name in self.names if name in found}

    @cached_property
    def schema(self) -> dict[str, Any]:
        shown = {name: self._aliases.get(name, name) for name in self.names}
        hints = {shown[name]: self.hints.get(name, Any) for name in self.names}
        schema = object_schema(hints, [shown[name] for name in self._required])
        for name, description in self.documented.items():
            schema["properties"][shown[name]].setdefault("description", description)
        for name in self._fields.keys() & self.defaults.keys():
            schema["properties"][shown[name]]["default"] = json.loads(to_json(self.defaults[name]))
        return schema if self._extra else schema | {"additionalProperties": False}

    def named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        named = {}
        for name, value in zip(self._positional, args):  # noqa: B905  # a keyword would double its cost
            named[name] = value
        if kwargs:
            named.update(kwargs)
        if self._aliases:
            for name, alias in self._aliases.items():
                if alias in named and name not in named:
                    named[name] = named.pop(alias)
        return named

    def completed(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """These arguments, and the default that `Field(...)` holds for each that is left out."""
        complete = dict(arguments)
        for name, field in self._fields.items():
            if name not in complete:
                if field.is_required():
                    raise self._misuse(f"needs the argument {name!r}.")
                complete[name] = field.get_default(call_default_factory=True, validated_data=complete)
        return complete

    def with_defaults(self, fn: F) -> F:
        """`fn`, made to receive the default within a `Field(...)` where Python would pass the field itself.

        That happens as it is called, so a factory's fresh value is no part of what identifies the call.
        """
        if not self._fields:
            return fn

        def invoke(*args: Any, **kwargs: Any) -> Any:
            return fn(*args[: self._hidden], **self.completed(self.named(args[self._hidden :], kwargs)))

        async def invoke_async(*args: Any, **kwargs: Any) -> Any:
            return await invoke(*args, **kwargs)

        return cast(F, wraps(fn)(invoke_async if is_async(fn) else invoke))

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
        checks, scalars, size = self.checks, self._scalars, 0
        for name, value in arguments.items():
            if type(value) is scalars.get(name):
                continue
            known = name in self.names
            if not known and self._extra is None:
                raise self._misuse(f"has no parameter {name!r}.{suggestion(name, self.names)}")
            try:
                if not is_small_scalar(value):
                    copier = Copier(freezing=False, found=found)
                    copier.size = size  # the limit is for all of them together
                    value, size = copier(value), copier.size
                arguments[name] = checks[name if known else self._extra or ""](value)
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
        return BadValue(f"{self.name!r} {problem}", f"Call it as {self.name}({', '.join(self.names)}).")
