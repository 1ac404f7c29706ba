"""CEL expressions over a call's arguments. Importing this loads the library, so only a condition does."""

import datetime
import json
import operator
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp
from google.protobuf.wrappers_pb2 import BytesValue, StringValue

from actors.values.copying import Portable
from actors.values.encoding import to_json
from actors.values.records import field_names

_PROBLEM = re.compile(r"^(?:\w+: )?ERROR: <input>:(-?\d+):(-?\d+): (.*?)(?: \[\w+\])?$", re.MULTILINE)
_UNDECLARED = re.compile(r"undeclared reference to '(\w+)")
_MIXED_NUMBERS = re.compile(r"for '_[-+*/<>=!]+_' applied to '\((?:u?int|double), (?:u?int|double)\)'")
_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_TYPE_NAME = re.compile(r"(?<![\w.])(type|list|map|string|bytes|int|uint|double|bool)\b(?!\s*\()")
_FROM_PYTHON = {"True": "true", "False": "false", "None": "null"}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Expression:
    """`names` are the arguments that it reads. Raises ValueError, with the column, if the text is wrong."""

    def __init__(self, text: str) -> None:
        self.names = _checked_names(text)
        # Unchecked, since the checker would bind each operator to one kind of number.
        parsed = _checker(()).compile(text, disable_check=True)
        self._program = _runtime().deserialize(parsed.serialize())

    def __call__(self, /, **arguments: Any) -> Any:
        """Its value. Raises ValueError if it has none for these arguments."""
        result = self._program.eval(data={name: _in_cel(value) for name, value in arguments.items()})
        if result.type() == cel.Type.ERROR:
            raise ValueError(re.sub(r"^[A-Z_]+: ", "", result.value()))
        return result.plain_value()


def _checker(names: Iterable[str]) -> cel.Env:
    """The names go in a container, where they can hide CEL's own, such as `type`."""
    variables = {f"call.{name}": cel.Type.DYN for name in names}
    return cel.NewEnv(container="call", variables=variables, extensions=[ext_strings.ExtStrings()])


@cache
def _runtime() -> cel.Env:
    """CEL by itself cannot multiply 2 by 1.5, though JSON does not tell 2 from 2.0."""
    mixed = [cel.Type.INT, cel.Type.DOUBLE], [cel.Type.DOUBLE, cel.Type.INT]
    functions = [
        cel.FunctionDecl(
            f"_{sign}_",
            [cel.Overload(f"mixed{sign}{n}", cel.Type.DOUBLE, pair, impl=fn) for n, pair in enumerate(mixed)],
        )
        for sign, fn in _ARITHMETIC.items()
    ]
    return cel.NewEnv(functions=functions, extensions=[ext_strings.ExtStrings()])


def _checked_names(text: str) -> tuple[str, ...]:
    """The library cannot list an expression's variables, but it does complain of each unknown one."""
    code = _STRING.sub("", text)
    names = [] if re.search(r"\btype\s*\(", code) else list(dict.fromkeys(_TYPE_NAME.findall(code)))
    while True:
        try:
            gives = _checker(names).compile(text).return_type()
        except RuntimeError as error:
            problems = _PROBLEM.findall(str(error)) or [("1", "1", str(error))]
        else:
            if gives not in (cel.Type.BOOL, cel.Type.DYN):
                raise ValueError(f"It must give true or false, not {gives.name().lower()}.")
            return tuple(names)
        unknown = [found[1] for *_, why in problems if (found := _UNDECLARED.match(why))]
        if fresh := [name for name in dict.fromkeys(unknown) if name not in (*names, *_FROM_PYTHON)]:
            names += fresh
        elif real := [problem for problem in problems if not _MIXED_NUMBERS.search(problem[2])]:
            raise ValueError(_worded(text, *real[0]))
        else:
            return tuple(names)


def _worded(text: str, line: str, column: str, why: str) -> str:
    if found := _UNDECLARED.match(why):
        meant = _FROM_PYTHON.get(found[1])
        why = f"write {meant} for {found[1]}" if meant else f"there is no function {found[1]!r}"
    elif re.search(r"\b(?:and|or|not)\b", _STRING.sub("", text)):
        why += ". For and, or and not, write &&, || and !"
    place = f"line {line}, column {column}" if "\n" in text else f"column {column}"
    return f"Not valid CEL at {place}: {why}."


def _in_cel(value: Any) -> Any:
    match value:
        case Enum():
            return _in_cel(value.value)
        # The library would cut plain text short at a NUL, and so judge only its start.
        case str():
            return StringValue(value=value) if "\0" in value else str.__str__(value)
        case bytes():
            return BytesValue(value=value)
        case None | bool() | float():
            return value
        case int() | Decimal():
            return value if isinstance(value, int) and abs(value) < 2**63 else float(value)
        case datetime.datetime():
            moment = Timestamp()
            moment.FromDatetime(value)  # as UTC, if it has no time zone
            return moment
        case datetime.date():
            return _in_cel(datetime.datetime.combine(value, datetime.time()))
        case datetime.timedelta():
            duration = Duration()
            duration.FromTimedelta(value)
            return duration
        case Portable():
            return _in_cel(json.loads(to_json(value)))
        case Mapping():
            return {_in_cel(key): _in_cel(item) for key, item in value.items()}
    if (fields := getattr(value, "_fields", None) or field_names(type(value))) is not None:
        return {name: _in_cel(getattr(value, name)) for name in fields}
    if isinstance(value, list | tuple | set | frozenset):
        return [_in_cel(item) for item in value]
    return _in_cel(json.loads(to_json(value, strict=True)))
