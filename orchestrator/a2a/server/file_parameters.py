"""Which of a skill's parameters get the files of a message."""

from collections.abc import Iterable, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError

from actors.definitions.skill import Skill
from actors.values.file import File


def file_parameters(skill: Skill[..., Any]) -> dict[str, bool]:
    """Those that are annotated as a file or as a list of files, each with whether it is a list."""
    forms = {name: _forms(skill.signature.hints.get(name)) for name in skill.signature.names}
    return {name: list in each for name, each in forms.items() if each}


def has_files(hint: Any) -> bool:
    return bool(_forms(hint))


def _forms(hint: Any) -> set[type]:
    origin, inner = get_origin(hint), get_args(hint)
    if origin in (Annotated, Union, UnionType):
        return {form for each in inner for form in _forms(each)}
    if origin in (list, tuple, Sequence):
        return {list} if inner and File in _forms(inner[0]) else set()
    return {File} if hint is File else set()


def with_files(skill: Skill[..., Any], given: Mapping[str, Any], files: Iterable[File]) -> dict[str, Any]:
    """The files go, in order, to the parameters that are not given. A list takes all that remain."""
    arguments, left, parameters = dict(given), list(files), file_parameters(skill)
    if left and not parameters:
        raise ContentTypeNotSupportedError(f"The skill {skill.name!r} has no parameter for a file part.")
    for name in sorted(parameters, key=lambda name: parameters[name]):
        if left and name not in arguments:
            arguments[name], left = (left, []) if parameters[name] else (left[0], left[1:])
    if left:
        raise InvalidParamsError(
            f"The message has more files than {skill.name!r} takes. They go in: {', '.join(parameters)}."
        )
    return arguments
