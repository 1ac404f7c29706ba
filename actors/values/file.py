"""A file as a value: an image, a PDF or any other bytes, with their media type."""

from __future__ import annotations

import base64
import binascii
import hashlib
import mimetypes
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from actors.values import records
from actors.values.copying import Portable, exact
from actors.values.keywords import checks_keywords
from actors.values.size import SCALARS

MAX_FILE_BYTES = 20_000_000
FILE_SCHEMA = {
    "type": "object",
    "properties": {
        "data": {"type": "string", "description": "The file's bytes, in base64."},
        "media_type": {"type": "string", "description": "Such as image/png."},
        "name": {"type": "string"},
    },
    "required": ["data", "media_type"],
}
_PLAIN = SCALARS - {bytes}
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}", re.ASCII)
_OFFICE = "application/vnd.openxmlformats-officedocument."
OFFICE_TYPES = {
    ".docx": _OFFICE + "wordprocessingml.document",
    ".xlsx": _OFFICE + "spreadsheetml.sheet",
    ".pptx": _OFFICE + "presentationml.presentation",
}
# Python 3.11 lacks these.
_NEWER_TYPES = OFFICE_TYPES | {
    ".webp": "image/webp",
    ".md": "text/markdown",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
    ".toml": "application/toml",
}


@checks_keywords("file")
class File(Portable):
    """An immutable file of up to 20 MB, which crosses calls like any other value.

    In a MiniAgent's `input` or a tool's result, an image or PDF reaches the model as that:

        MiniAgent("What went wrong here?", input=File.read("screenshot.png"))

    `media_type` is kept in lower case and without parameters. `sha256` is the hex digest of `data`.
    Raises ValueError for a file that is too large, or a media type that is not like "image/png".
    """

    __slots__ = ("__weakref__", "data", "media_type", "name", "sha256")
    _from_data = True

    data: bytes
    media_type: str
    name: str | None
    sha256: str

    def __init__(
        self, data: bytes | bytearray | memoryview, media_type: str, name: str | None = None
    ) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(
                f"A File's data must be bytes, not {type(data).__name__}. "
                "Use File.read(path) for a file on disk, or text.encode() for text."
            )
        if not isinstance(name, str | None):
            raise TypeError(f"A File's name must be a string, not {type(name).__name__}.")
        essence = media_type.partition(";")[0].strip().lower() if isinstance(media_type, str) else ""
        if not _MEDIA_TYPE.fullmatch(essence):
            raise ValueError(f"A File's media type must be like 'image/png', not {media_type!r:.80}.")
        if len(data := bytes(data)) > MAX_FILE_BYTES:
            raise ValueError(
                f"{repr(name) if name else 'The file'} is larger than a File's limit of "
                f"{MAX_FILE_BYTES:,} bytes. Split it, or pass its path to a tool."
            )
        # A name that is not UTF-8 holds lone surrogates, which neither a store nor a request can carry.
        name = exact(name).encode(errors="backslashreplace").decode() if name else None
        fields = data, essence, name, hashlib.sha256(data).hexdigest()
        for field, value in zip(("data", "media_type", "name", "sha256"), fields, strict=True):
            object.__setattr__(self, field, value)

    @staticmethod
    def read(path: str | os.PathLike[str]) -> File:
        """The file at `path`, named as it is there. Its extension gives the media type."""
        path = Path(path)
        with path.open("rb") as stream:
            return File(stream.read(MAX_FILE_BYTES + 1), media_type_of(path.name), path.name)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("A File cannot be changed. Make a new one: File(data, media_type, name).")

    __delattr__ = __setattr__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"<File {f'{self.name!r}, ' if self.name else ''}{self.media_type}, {len(self.data):,} bytes>"

    def __reduce__(self) -> tuple[Any, ...]:
        return File, (self.data, self.media_type, self.name)

    def _held(self) -> tuple[Any, ...]:
        return (self.data,)

    def _identity(self) -> Any:
        return self.sha256, self.media_type, self.name

    def _plain(self) -> Any:
        return description(self.name, self.media_type, len(self.data), self.sha256)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        from pydantic_core import core_schema  # the user's own model has loaded it already

        def write(file: File, info: Any) -> Any:
            if not info.mode_is_json():
                return file
            return file._plain() if info.context is DESCRIBE_FILES else file_to_json(file)

        return core_schema.no_info_plain_validator_function(
            lambda value: value if isinstance(value, File) else file_from_json(value),
            serialization=core_schema.plain_serializer_function_ser_schema(write, info_arg=True),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: object) -> Any:
        return deepcopy(FILE_SCHEMA)


DESCRIBE_FILES = object()
"""The context in which pydantic writes a file's description in place of its content."""


def description(name: str | None, media_type: str, size: int, sha256: str) -> dict[str, Any]:
    """What people and models see in a file's place. The digest tells two files of one name and size apart."""
    return {"file": name, "media_type": media_type, "size": size, "sha256": sha256[:16]}


def file_to_json(file: File) -> dict[str, str]:
    """The form of `FILE_SCHEMA`, which loses nothing."""
    named = {"name": file.name} if file.name else {}
    return {"data": base64.b64encode(file.data).decode(), "media_type": file.media_type} | named


def file_from_json(value: Any) -> File:
    """The reverse of `file_to_json`. Raises ValueError."""
    match value:
        case {"data": str(data), "media_type": str(media_type), **rest} if rest.keys() <= {"name"}:
            try:
                content = base64.b64decode("".join(data.split()), validate=True)
                return File(content, media_type, value.get("name"))
            except binascii.Error:
                raise ValueError("a File's data must be base64") from None
            except TypeError as error:
                raise ValueError(str(error)) from None
    raise ValueError(
        f"expected a File, or an object with its base64 data, media_type and name; got {type(value).__name__}"
    )


@cache
def _types_by_extension() -> dict[str, str]:
    # Python's own table, not the system's, so that a file has the same type on every machine.
    return mimetypes.MimeTypes().types_map[True] | _NEWER_TYPES


def media_type_of(name: str) -> str:
    """The media type that a file name's extension stands for."""
    return _types_by_extension().get(Path(name).suffix.lower(), "application/octet-stream")


def leaves_of(value: Any, wanted: Any = File | bytes | bytearray) -> Iterator[Any]:
    """The parts of these types at any depth of a value, in order."""
    waiting = [value]
    seen: dict[int, Any] = {}  # with the parts themselves, so that no id is used again
    while waiting:
        part = waiting.pop()
        if isinstance(part, wanted):
            yield part
        elif type(part) not in SCALARS and id(part) not in seen:
            seen[id(part)] = part
            waiting += reversed([each for each in _parts(part) if type(each) not in _PLAIN])


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, Portable):
        return value._held()
    if isinstance(value, Mapping):
        return value.values()
    return value if isinstance(value, list | tuple | set | frozenset) else records.fields_of(value).values()


def files_in(value: Any) -> tuple[File, ...]:
    """Each different `File` at any depth of a value, in order."""
    return tuple(dict.fromkeys(leaves_of(value, File)))
