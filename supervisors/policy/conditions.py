"""The entries of a policy that depend on a call's arguments."""

import ast
import inspect
import linecache
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from actors.values.copying import Copier
from actors.values.extras import missing_extra
from actors.values.masking import masked
from actors.values.signature import Signature, declared, is_async

if TYPE_CHECKING:
    from supervisors.policy.cel import Expression

Option = Literal["deny", "approve", "allow_steered"]

_NO_CEL = missing_extra("A condition in CEL, which has no build yet for Python 3.15 or for musl,", "cel")


@lru_cache(1024)  # a worker reads its submitters' conditions again for every run
def compiled(text: str) -> "Expression":
    """Raises ValueError if the CEL is not valid, or the library is not installed."""
    try:
        from supervisors.policy.cel import Expression
    except ImportError:
        raise ValueError(_NO_CEL) from None
    return Expression(text)


class Unanswered(Exception):
    """Why a condition is neither true nor false, in words that hold no argument's value."""


class Condition:
    """One entry of `option`. `where` is the place at which it was written, for messages."""

    text: str | None = None
    """Its CEL, which is the only form that can travel to another process."""
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    """A function's parameters that have a default, which serves for a tool that lacks them."""

    def __init__(self, option: Option, glob: str, where: str = "") -> None:
        self.option, self.glob = option, glob
        self.where = where or f"Policy({option}=), at {glob!r}"

    def __str__(self) -> str:
        raise NotImplementedError

    def _evaluate(self, arguments: Mapping[str, Any]) -> object:
        raise NotImplementedError

    def verdict(self, signature: Signature, arguments: Mapping[str, Any]) -> "Verdict":
        """What it says of a call with these checked arguments. Without an answer, it takes the safe side."""
        try:
            answer = self._evaluate(_with_defaults(signature, arguments))
            if isinstance(answer, bool):
                return Verdict(self, answer)
            failure, detail = f"it gave {type(answer).__name__}, not true or false", ""
        except Unanswered as error:
            failure, detail = str(error), ""
        except Exception as error:
            failure = "it failed" if self.text else f"it raised {type(error).__name__}"
            detail = masked(str(error))[:300]
        return Verdict(self, self.option != "allow_steered", failure, detail)

    def _named(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if lacking := [name for name in self.required if name not in arguments]:
            raise Unanswered(f"the call has no argument {lacking[0]!r}")
        return {name: arguments[name] for name in (*self.required, *self.optional) if name in arguments}


class Verdict(Struct, frozen=True):
    condition: Condition
    applies: bool
    failure: str = ""
    detail: str = ""
    """The text of an exception, which may quote an argument."""

    def explained(self, detailed: bool = True) -> str:
        """The end of a sentence such as "The policy denies 'refund' ..."."""
        if not self.failure:
            return f"when: {self.condition}"
        cause = f"{self.failure}: {self.detail.rstrip('.')}" if detailed and self.detail else self.failure
        return f"when: {self.condition}\nThat counts as {str(self.applies).lower()} here, since {cause}."


class CelCondition(Condition):
    """Raises ValueError if the text is not valid, or the library is not installed."""

    def __init__(self, option: Option, glob: str, text: str, where: str = "") -> None:
        super().__init__(option, glob, where)
        try:
            self._expression = compiled(text)
        except ValueError as error:
            raise ValueError(f"{self.where}: {error}") from None
        self.text, self.required = text, self._expression.names

    def __str__(self) -> str:
        return str(masked(self.text)).strip()

    def _evaluate(self, arguments: Mapping[str, Any]) -> object:
        return self._expression(**self._named(arguments))


class FunctionCondition(Condition):
    def __init__(self, option: Option, glob: str, fn: Callable[..., object]) -> None:
        super().__init__(option, glob)
        if is_async(fn):
            raise TypeError(
                f"{self.where}: a condition cannot be async. To wait for something, use Middleware."
            )
        bound = fn.keywords if isinstance(fn, partial) else {}
        parameters = [each for each in declared(fn).parameters.values() if each.name not in bound]
        if any(each.kind in (each.VAR_POSITIONAL, each.POSITIONAL_ONLY) for each in parameters):
            raise TypeError(f"{self.where}: a condition takes arguments by name: lambda amount: amount > 100")
        named = [each for each in parameters if each.kind is not each.VAR_KEYWORD]
        self._fn, self._bound, self._takes_all = fn, bound, len(named) < len(parameters)
        self.required = tuple(each.name for each in named if each.default is each.empty)
        self.optional = tuple(each.name for each in named if each.default is not each.empty)

    def __str__(self) -> str:
        return self._shown

    @cached_property
    def _shown(self) -> str:
        fn = self._fn.func if isinstance(self._fn, partial) else self._fn
        name = getattr(fn, "__name__", type(fn).__name__)
        if name == "<lambda>" and inspect.isfunction(fn):
            return str(masked(_body_of(fn)))
        return f"{name}({', '.join((*self.required, *self.optional))})"

    def _evaluate(self, arguments: Mapping[str, Any]) -> object:
        given = self._named(arguments)
        if self._takes_all:
            given = {name: value for name, value in arguments.items() if name not in self._bound}
        copier = Copier(freezing=True)
        copier.foreign = True
        return self._fn(**copier(given))


class AssumedCondition(Condition):
    """Stands for a condition that cannot be tried here. `why` ends "That counts as true here, since"."""

    def __init__(self, option: Option, glob: str, shown: str, why: str) -> None:
        super().__init__(option, glob)
        self._shown, self.why = shown, why

    def __str__(self) -> str:
        return self._shown

    def _evaluate(self, arguments: Mapping[str, Any]) -> object:
        raise Unanswered(self.why)


def parameters_of(signature: Signature) -> list[str] | None:
    """The arguments that every call has, or None if only a call can tell."""
    return list(_properties(signature)) or None if signature.takes_any else signature.names


def _properties(signature: Signature) -> dict[str, Any]:
    """An MCP tool's parameters, which only a schema describes."""
    return signature.schema["properties"] if signature.takes_any and not signature.names else {}


def _with_defaults(signature: Signature, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """An optional property with no default is None when it is left out."""
    properties = _properties(signature).items()
    absent = {name: each.get("default") if isinstance(each, dict) else None for name, each in properties}
    return absent | signature.defaults | signature.completed(arguments)


def _body_of(fn: Any) -> str:
    """A lambda's expression, or else its place. Several may share a line, so the columns decide."""
    code = fn.__code__
    spots = [(line, start) for line, _, start, end in code.co_positions() if end]
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
            if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
                body = node.body
                start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
                if any(start <= spot < end for spot in spots):
                    return ast.unparse(body)
    return f"the lambda at {os.path.basename(code.co_filename)}:{code.co_firstlineno}"
