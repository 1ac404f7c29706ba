"""Values as JSON and as text, for a model, a span or a terminal."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

import msgspec

from actors.values import records
from actors.values.copying import BadValue, Portable
from actors.values.file import DESCRIBE_FILES, File, file_to_json
from actors.values.keywords import checks_keywords
from actors.values.size import SCALARS, explodes


def _encodable(value: Any, with_content: bool = False) -> Any:
    if with_content and isinstance(value, File):
        return file_to_json(value)
    context = None if with_content else DESCRIBE_FILES
    if isinstance(value, Portable):
        return value._plain()
    if records.is_pydantic(type(value)):
        return value.model_dump(mode="json", context=context)
    if records.needs_pydantic(type(value)):
        return records.pydantic_adapter(value.__class__).dump_python(value, mode="json", context=context)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type):
        return value.__name__
    for scalar in (str, int, float):
        if isinstance(value, scalar):
            return scalar(value)
    return str(value) if isinstance(value, PurePath) else f"<{type(value).__name__}>"


def _writable(value: Any) -> Any:
    if explodes(value):
        raise BadValue("it is too large or too deeply nested to be written out")
    return value


def _unfolded(value: Any) -> Any:
    """Replaces what msgspec would encode wrongly or not at all: our own structs, and odd keys."""
    if isinstance(value, Portable) and not isinstance(value, File):
        return _unfolded(value._plain())
    if isinstance(value, dict):
        return {
            k if isinstance(k, str) else _key(k): v if type(v) in SCALARS else _unfolded(v)
            for k, v in value.items()
        }
    if isinstance(value, list | tuple):
        return [item if type(item) in SCALARS else _unfolded(item) for item in value]
    return value


def _key(key: Any) -> Any:
    return to_json(key).strip('"')


_ENCODERS = [msgspec.json.Encoder(enc_hook=partial(_encodable, with_content=each)) for each in (False, True)]


@checks_keywords("to_json")
def to_json(value: Any, *, strict: bool = False) -> str:
    """JSON for a model, a span or a terminal. What has no JSON form shows as its type's name.

    So does the whole value if a part cannot be written out, such as a huge integer, unless `strict`.
    A `File` shows as its name, type and size. With `strict` it has its content, in base64.
    """
    encoder = _ENCODERS[bool(strict)]
    try:
        value = value if type(value) in SCALARS else _unfolded(_writable(value))
        try:
            return encoder.encode(value).decode()
        except UnicodeEncodeError:  # half a surrogate pair, as in a file name that is not UTF-8
            text = json.dumps(msgspec.to_builtins(value, enc_hook=encoder.enc_hook, str_keys=True))
            return json.dumps(json.loads(text, parse_constant=lambda _: None))
    except Exception:
        if strict:
            raise
        return f'"<{type(value).__name__}>"'


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)
