"""Values as the parts of an A2A message or artifact, in plain JSON, and back.

A file inside a value travels as a part of its own, and its description marks its place in the data part.
"""

import base64
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from actors.values.encoding import to_json
from actors.values.file import File, files_in, media_type_of

# Protobuf holds every number as a double, and parses only so deep.
_EXACT, _DEEPEST = 2**53, 24
JSON = "application/json"
UNWRITABLE = (ValueError, TypeError, RecursionError)

Json = dict[str, Any]


def whole(value: Any) -> Any:
    """Protobuf turns 3 into 3.0."""
    if isinstance(value, Mapping):
        return {key: whole(each) for key, each in value.items()}
    if isinstance(value, list):
        return [whole(each) for each in value]
    return int(value) if isinstance(value, float) and abs(value) <= _EXACT and value.is_integer() else value


def fits_data_part(value: Any, room: int = _DEEPEST) -> bool:
    """Whether this JSON comes through protobuf unchanged."""
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return room > 0 and all(fits_data_part(each, room - 1) for each in inner)
    return not isinstance(value, int) or abs(value) <= _EXACT


def parts_for(value: Any) -> list[Json]:
    """The value's own part, then one for each file inside it. Raises one of `UNWRITABLE`."""
    if isinstance(value, str | File):
        return [part_for(value)]
    part = part_for(value)
    if files := files_in(value):
        return [_json_part(to_json(value)), *map(part_for, files)]
    return [part]


def part_for(value: Any) -> Json:
    """A text, file or data part, or JSON text if a data part would change the value.

    Raises one of `UNWRITABLE` for a value that JSON cannot hold.
    """
    if isinstance(value, str):
        return {"text": value.encode(errors="replace").decode()}
    if isinstance(value, File):
        named = {"filename": value.name} if value.name else {}
        return {"raw": base64.b64encode(value.data).decode(), "mediaType": value.media_type} | named
    return _json_part(to_json(value, strict=True))


def _json_part(text: str) -> Json:
    try:
        if fits_data_part(plain := msgspec.json.decode(text)):
            return {"data": plain, "mediaType": JSON}
    except msgspec.DecodeError:  # half a surrogate pair
        pass
    return {"text": text, "mediaType": JSON}


def value_of(parts: list[Json]) -> Any:
    """Text parts are joined, and several parts of other kinds give a list. A URL stays as A2A has it.

    Raises one of `UNWRITABLE` for a file part that cannot be a `File`.
    """
    values = [_value(part) for part in parts]
    if files := [value for value in values if isinstance(value, File)]:
        attached = Attached(files)
        values = [attached.placed_in(value) for value in values]
        values = [value for value in values if not isinstance(value, File) or value in attached.unplaced]
    if len(values) > 1 and all(isinstance(value, str) for value in values):
        return "".join(values)
    return values[0] if len(values) == 1 else values or None


def _value(part: Json) -> Any:
    if "data" in part:
        return whole(part["data"])
    if "raw" in part:
        # Protobuf's JSON allows either alphabet, with or without padding.
        text = "".join(str(part["raw"]).split())
        data = base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)
        name = part.get("filename") or ""
        stated = part.get("mediaType")  # many clients call every file an octet stream
        return File(
            data, stated if stated and stated != "application/octet-stream" else media_type_of(name), name
        )
    if "text" not in part:
        return {key: part[key] for key in ("url", "filename", "mediaType") if key in part}
    try:
        return msgspec.json.decode(part["text"]) if part.get("mediaType") == JSON else part["text"]
    except msgspec.DecodeError:
        return part["text"]


class Attached:
    """The file parts of one message. `unplaced` keeps those whose description has not been met."""

    def __init__(self, files: Iterable[File]) -> None:
        self.unplaced = dict.fromkeys(files)
        self._described = {_key(msgspec.json.decode(to_json(file))): file for file in self.unplaced}

    def placed_in(self, value: Any) -> Any:
        """This JSON, with each file where its description stood."""
        if isinstance(value, list):
            return [self.placed_in(each) for each in value]
        if not isinstance(value, dict):
            return value
        if "sha256" in value and (file := self._described.get(_key(value))):
            self.unplaced.pop(file, None)
            return file
        return {key: self.placed_in(each) for key, each in value.items()}


def _key(description: Json) -> str:
    return repr(sorted(description.items()))
