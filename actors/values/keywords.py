"""Errors for mistyped keywords that name the public function and the nearest option.

Python's own error names whichever private function the keyword reached, and msgspec's names none.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast, get_args, get_overloads

from msgspec import StructMeta

from actors.values.options import suggestion

F = TypeVar("F", bound=Callable[..., Any])


def checks_keywords(name: str) -> Callable[[F], F]:
    """Make a public function, which users know as `name`, explain a keyword that it does not take.

    On a class it covers the constructor and each public method that has options, and `name` is what the
    manual calls an instance, as in `app.run`. A msgspec struct takes `metaclass=ChecksKeywords` instead.
    """

    def decorate(target: F) -> F:
        if not isinstance(target, type):
            return cast(F, _checked(target, name))
        for attribute, member in list(vars(target).items()):
            if not (inspect.isfunction(member) and has_options(member)):
                continue
            if attribute == "__init__":
                setattr(target, attribute, _checked(member, target.__name__))
            elif not attribute.startswith("_"):
                setattr(target, attribute, _checked(member, f"{name}.{attribute}"))
        return target

    return decorate


class ChecksKeywords(StructMeta):
    """`checks_keywords` for a msgspec struct, which can have no `__init__` to wrap."""

    if not TYPE_CHECKING:  # so that editors go on showing the struct's fields

        def __call__(cls, /, *args, **kwargs):
            try:
                return super().__call__(*args, **kwargs)
            except TypeError:
                if kwargs.keys() <= set(cls.__struct_fields__):
                    raise
            raise _unknown_keyword(cls.__name__, kwargs, dict.fromkeys(cls.__struct_fields__))


def has_options(function: Callable[..., Any]) -> bool:
    """Whether it has optional parameters of its own. Arbitrary `**arguments` are passed on, not options."""
    return any(
        each.default is not each.empty or each.kind is each.KEYWORD_ONLY or each.name == "options"
        for each in inspect.signature(function).parameters.values()
    )


@cache
def keywords_of(function: Callable[..., Any]) -> dict[str, None]:
    """The keywords that it takes, in order, with those of its overloads and of `**options: Unpack[...]`."""
    function = inspect.unwrap(function)
    names: list[str] = []
    for form in (function, *get_overloads(function)):
        for each in inspect.signature(form).parameters.values():
            if each.kind is each.VAR_KEYWORD:
                hint = each.annotation
                for options in get_args(eval(hint, form.__globals__) if isinstance(hint, str) else hint):
                    names += options.__annotations__
            elif each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) and each.name not in (
                "self",
                "cls",
            ):
                names.append(each.name)
    return dict.fromkeys(names)


def _checked(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    # Checked first, not caught afterwards: `**options` may be passed on only after work has begun.
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs and not kwargs.keys() <= keywords_of(function).keys():
            raise _unknown_keyword(name, kwargs, keywords_of(function))
        return function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    return wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


def _unknown_keyword(name: str, given: Mapping[str, Any], known: Mapping[str, None]) -> TypeError:
    wrong = next(keyword for keyword in given if keyword not in known)
    return TypeError(
        f"{name}() has no option {wrong!r}.{suggestion(wrong, known)} It takes: {', '.join(known) or 'none'}."
    )
