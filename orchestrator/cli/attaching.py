"""`--attach`: files as the input of a run."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from actors.values.copying import BadValue
from actors.values.validation import checker
from orchestrator import File, Skill
from orchestrator.cli.errors import WrongUsage

Attach = Annotated[
    list[Path] | None,
    typer.Option("--attach", metavar="PATH", help="An image, a PDF or another file as input. Repeatable."),
]


def read_files(paths: Iterable[Path]) -> list[File]:
    files = []
    for path in paths:
        try:
            files.append(File.read(path))
        except OSError as error:
            raise WrongUsage(f"--attach {str(path)!r} cannot be read: {error.strerror}.") from None
        except ValueError as error:
            raise WrongUsage(f"--attach: {error}") from None
    return files


def as_input(given: object, files: list[File]) -> object:
    """A MiniAgent's input: the files, and what was piped in or passed beside them."""
    if not files:
        return given
    return files if given is None else {"input": given, "files": files}


def as_arguments(skill: Skill[..., Any], given: Mapping[str, Any], files: list[File]) -> dict[str, Any]:
    """The files go to the one parameter that takes them, and that `--input` leaves open."""
    if not files:
        return {}
    hints = skill.signature.hints
    fitting = {
        name: value
        for name in skill.signature.names
        for value in ([files, files[0]] if len(files) == 1 else [files])
        if name not in given and _asks_for(hints.get(name, Any), value)
    }
    if len(fitting) == 1:
        return fitting
    if fitting:
        raise WrongUsage(
            f"--attach fits several parameters of {skill.name!r}: {', '.join(fitting)}. "
            "Take the files in one parameter, as list[File]."
        )
    wanted = "File or list[File]" if len(files) == 1 else "list[File]"
    raise WrongUsage(f"{skill.name!r} has no parameter for --attach. Annotate one as {wanted}.")


def _asks_for(hint: Any, value: object) -> bool:
    """A parameter that takes anything does not ask for files."""
    return _fits(hint, value) and not _fits(hint, [0] if isinstance(value, list) else 0)


def _fits(hint: Any, value: object) -> bool:
    try:
        checker(hint)(value)
    except BadValue:
        return False
    return True
