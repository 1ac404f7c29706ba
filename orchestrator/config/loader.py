"""Reads orchestrator.toml, and says on which line it is wrong. No message quotes a string from it."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import fields

from actors.values.options import suggestion
from orchestrator.config.settings import Config, ModelSettings, Rules, ServerSettings
from orchestrator.workspace.project import CONFIG_NAME
from supervisors.policy.conditions import compiled

FILE_NAME = CONFIG_NAME
MAX_BYTES = 2**20
MAX_KEY_PARTS = 32
KeyPath = tuple[str, ...]

_SECRET_NAME = re.compile(r"(?i)(?:^|[_-])(?:(?:api)?key|token|secret|password|authorization|cookie)$")
_USUAL_SETTINGS = "max_tokens", "thinking", "temperature", "top_p", "timeout", "extra_body", "extra_headers"
_KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"\.(?:[ \t]*+{_KEY}[ \t]*+\.){{{MAX_KEY_PARTS - 1}}}")
_LINE = re.compile(rf"\s*+(\[*+)\s*+({_KEY}(?:\s*+\.\s*+{_KEY})*+)\s*+[]=]")


class ConfigError(ValueError):
    pass


class _Wrong(Exception):
    def __init__(self, keys: KeyPath, why: str) -> None:
        self.keys, self.why = keys, why


def read_config(path: Path) -> Config:
    try:
        if not path.is_file():
            raise ConfigError(f"There is no configuration file {str(path)!r}.")
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path}: is larger than 1 MiB.")
        written = _parsed(path.read_text(encoding="utf-8-sig"), path)
        config: Config = _read(written, Config, ())
        return config
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"{path}: is not UTF-8. Save it again in that encoding.") from None
    except _Wrong as wrong:
        raise ConfigError(f"{place_of(wrong.keys, path)}: {wrong.why}") from None


def place_of(keys: KeyPath, path: Path) -> str:
    """The file, the line and the key, as a message names a setting."""
    line = _line_of(keys, path.read_text(encoding="utf-8-sig"))
    return f"{path}{f':{line}' if line else ''}: {'.'.join(keys)}"


def _parsed(text: str, path: Path) -> dict[str, Any]:
    if deep := _DEEP_KEY.search(text):  # tomllib would take the square of its length, in memory too
        raise ConfigError(f"{path}:{_line_at(deep, text)}: a key has more than {MAX_KEY_PARTS} parts.")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ConfigError(f"{path}: is nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        odd = re.search("\xa0", text)
        hint = f" Line {_line_at(odd, text)} holds a no-break space. Type a plain one." if odd else ""
        raise ConfigError(f"{path}: not valid TOML: {error}.{hint}") from None
    except ValueError:
        raise ConfigError(f"{path}: holds a number with too many digits.") from None


def _line_at(match: re.Match[str], text: str) -> int:
    return text.count("\n", 0, match.start()) + 1


def _read(value: Any, kind: Any, keys: KeyPath) -> Any:
    """Key by key, since msgspec's own errors do not name the keys of a mapping."""
    if keys == ("model",) and isinstance(value, list):
        if not value:
            raise _Wrong(keys, "Name at least one model.")
        return [_model(each, _nth("model", number)) for number, each in enumerate(value)]
    if keys == ("model",):
        return _model(value, "model")
    if kind == Rules and isinstance(value, dict):
        return {glob: _condition(each, (*keys, glob)) for glob, each in value.items()}
    if isinstance(value, bool) and bool in get_args(kind) and get_origin(kind) is UnionType:
        return value
    if get_origin(kind) is UnionType:
        kinds = [each for each in get_args(kind) if each is not NoneType]
        kind = next((each for each in kinds if get_origin(each) is type(value)), kinds[0])
    if isinstance(value, dict) and get_origin(kind) is dict:
        return {key: _read(each, get_args(kind)[1], (*keys, key)) for key, each in value.items()}
    try:
        if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Struct):
            return _table(value, kind, keys)
        return msgspec.convert([value] if kind == list[str] and isinstance(value, str) else value, kind)
    except (ValueError, msgspec.ValidationError) as error:
        why = str(error).replace("`object`", "a table").replace(" | null", "").replace("`$[", "item `[")
        raise _Wrong(keys, why.rstrip(".") + ".") from None


def _condition(value: Any, keys: KeyPath) -> bool | str:
    if isinstance(value, dict):
        raise _Wrong(keys, f'Put a name with a dot in quotes: "{keys[-1]}.{next(iter(value), "*")}" = ...')
    if value is not True and not isinstance(value, str):
        advice = " No entry makes an exception to another, so leave it out." if value is False else ""
        raise _Wrong(keys, f'Expected true, or a condition in CEL such as "amount > 100".{advice}')
    if isinstance(value, str):
        try:
            compiled(value)
        except ValueError as error:
            raise _Wrong(keys, str(error)) from None
    return value


def _model(value: Any, key: str) -> Struct:
    if not isinstance(value, str | dict):
        raise _Wrong((key,), 'Expected "PROVIDER:NAME", a table, or a list of those.')
    model = _table({"name": value} if isinstance(value, str) else value, ModelSettings, (key,))
    assert isinstance(model, ModelSettings)
    keys = key, "settings", "extra_headers"
    _refuse_secrets(_read(model.settings.get("extra_headers", {}), dict[str, str], keys), keys)
    return model


def _nth(key: str, number: int) -> str:
    """How a message names one table of an array. The first needs no index."""
    return f"{key}[{number}]" if number else key


def _refuse_secrets(table: dict[str, str], keys: KeyPath) -> None:
    for name, text in table.items():
        if _SECRET_NAME.search(name) and "${" not in text:
            raise _Wrong(
                (*keys, name), 'Secrets come only from the environment. Write "${VARIABLE}" in its place.'
            )


def _table(table: dict[str, Any], kind: type[Struct], keys: KeyPath) -> Struct:
    known = {field.name: field for field in fields(kind)}
    values = {}
    for key, value in table.items():
        if key not in known:
            raise _Wrong((*keys, key), f"There is no such key.{_help_with(key, kind)}")
        values[key] = _read(value, known[key].type, (*keys, key))
    if missing := [name for name, field in known.items() if field.required and name not in table]:
        raise _Wrong(keys, f"It needs the key {missing[0]!r}.")
    if kind is ServerSettings:
        for part in ("env", "headers"):
            _refuse_secrets(values.get(part, {}), (*keys, part))
    try:
        return kind(**values)
    except ValueError as error:
        needed = {name: values[name] for name, field in known.items() if field.required}
        alone = [
            key for key in values if key not in needed and _refuses(kind, needed | {key: values[key]}, error)
        ]
        at_fault = [] if _refuses(kind, needed, error) else alone[:1]
        raise _Wrong((*keys, *at_fault), str(error)) from None


def _refuses(kind: type[Struct], values: dict[str, Any], error: ValueError) -> bool:
    """Whether these values are enough to bring the error about."""
    try:
        kind(**values)
    except ValueError as again:
        return again.args == error.args
    return False


def _help_with(key: str, kind: type[Struct]) -> str:
    if kind in (Config, ModelSettings) and _SECRET_NAME.search(key):
        return " Secrets come only from the environment. To name the variable: api_key_env, under [model]."
    if kind is ModelSettings and key in _USUAL_SETTINGS:
        return " This one belongs under [model.settings]."
    if key in Config.__struct_fields__:
        return " This one belongs at the top of the file, above the first [table]."
    for table, names in _tables():
        if key in names:
            return f" This one belongs under [{table}]."
    names = kind.__struct_fields__
    return suggestion(key.lower(), names) or f" The keys here are: {', '.join(names)}."


def _tables() -> Iterator[tuple[str, tuple[str, ...]]]:
    for field in fields(Config):
        for kind in (field.type, *get_args(field.type)):
            if isinstance(kind, type) and issubclass(kind, Struct):
                yield f"{field.name}.NAME" if kind is ServerSettings else field.name, kind.__struct_fields__


def _line_of(keys: KeyPath, text: str) -> int | None:
    """The first line that spells out the most of these keys. tomllib keeps no positions."""
    table: KeyPath = ()
    best, line, models = 0, None, 0
    for number, content in enumerate(text.split("\n"), 1):
        if match := _LINE.match(content):
            here = tuple(key.strip("\"'") for key in re.findall(_KEY, match[2]))
            if match[1] and here[0] == "model":
                models += match[1] == "[[" and len(here) == 1
                here = (_nth("model", max(models - 1, 0)), *here[1:])
            table, here = (here, here) if match[1] else (table, table + here)
            shared = min(len(here), len(keys))
            if shared > best and here[:shared] == keys[:shared]:
                best, line = shared, number
    return line
