"""Which of a root call's arguments are the user's own words, and which somebody else wrote."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from actors.evidence.exposure import Heard
from actors.values.file import File, file_from_json, leaves_of
from supervisors.influence.values import plain, text_in
from supervisors.tree.submission import RunRequest


def untrusted_input(request: RunRequest) -> Iterator[Heard]:
    """What was piped in, and each attachment."""
    call = request.call
    if request.piped:
        yield Heard("untrusted", "piped input", text_in(plain(_split(request)[1])))
    for file in dict.fromkeys(_files([call.args, *call.kwargs.values()])):
        text = file.data.decode(errors="replace") if file.media_type.startswith("text/") else ""
        yield Heard("untrusted", f"the attachment {file.name or file.media_type}", text)


def own_arguments(request: RunRequest) -> str:
    """The text of the other arguments. Whoever wrote a file also chose its name, so that is left out."""
    own = _split(request)[0]
    names = {line for file in _files(own) for line in (file.name or "").split("\n")}
    return "\n".join(line for line in text_in(plain(own)).split("\n") if line not in names)


def _split(request: RunRequest) -> tuple[list[Any], list[Any]]:
    """The values that were not piped in, and those that were."""
    call, piped = request.call, request.piped
    if piped is True:
        return [], [*call.args, *call.kwargs.values()]
    own = [value for name, value in call.kwargs.items() if name not in (piped or ())]
    return [*call.args, *own], [call.kwargs.get(name) for name in piped or ()]


def _files(values: list[Any]) -> Iterator[File]:
    """A file that came as JSON, as over MCP, is a `File` only once the arguments have been checked."""
    waiting, seen = [values], {}
    for each in waiting:
        for part in leaves_of(each, File | dict):
            if isinstance(part, File):
                yield part
            elif id(part) not in seen:
                seen[id(part)] = part
                waiting.append(list(part.values()))
                if "media_type" in part:
                    with suppress(ValueError):
                        yield file_from_json(part)
