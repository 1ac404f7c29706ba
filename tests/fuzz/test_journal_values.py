"""A value comes back from a journal as it was, and a journal can make nothing but data."""

import datetime
import enum
import importlib.util
import json
import sys
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass
from fractions import Fraction
from ipaddress import IPv4Address
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

import msgspec
import pydantic
import pytest
from hypothesis import strategies as st

from actors.calls.result import Error
from supervisors.journal import entries
from supervisors.journal.class_lookup import Unreadable, class_name
from supervisors.journal.packing import Packer, stored_error
from supervisors.journal.unpacking import Unpacker
from supervisors.journal.validation import Checker
from supervisors.journal.value_codec import MAX_DEPTH
from supervisors.store import StoreError
from tests.fuzz.kit import ANY_TEXT, edited, fuzz

RAN = []


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Pair(NamedTuple):
    left: Any
    right: Any


@dataclass
class Box:
    held: Any


class Crate(msgspec.Struct):
    held: Any


class Parcel(pydantic.BaseModel):
    held: Any


@dataclass
class Eager:
    held: Any = None

    def __post_init__(self):
        RAN.append("constructor")

    def close(self): ...

    switch = property(fset=lambda self, value: RAN.append("setter"))


class Alive:
    def __init__(self, *_):
        RAN.append("constructor")

    def __del__(self):
        RAN.append("finaliser")


OFFSETS = st.integers(-86_399, 86_399).map(lambda seconds: datetime.timezone(datetime.timedelta(0, seconds)))
ZONES = st.none() | OFFSETS | st.timezones()
KEYS = st.one_of(
    ANY_TEXT, st.sampled_from(["dict", "lost", None, True]), st.integers(), st.binary(max_size=3)
)
LEAVES = st.one_of(
    KEYS,
    st.integers(-(2**70), 2**70),
    st.floats(),
    st.decimals(),
    st.uuids(),
    st.dates(),
    st.timedeltas(),
    st.datetimes(timezones=ZONES),
    st.times(timezones=ZONES),
    st.binary(max_size=3).map(bytearray),
    ANY_TEXT.map(PurePosixPath),
    st.sampled_from([Access.READ, Access(3), Access(0), KeyError, msgspec.UNSET, PureWindowsPath("C:/a")]),
    st.sampled_from([Fraction(1, 3), IPv4Address("192.0.2.1"), pydantic.AnyUrl("https://example.com/a")]),
    st.frozensets(KEYS, max_size=1),
    st.sets(KEYS, max_size=1),
)


def holders(inner):
    mappings = st.dictionaries(KEYS | st.tuples(KEYS), inner, max_size=3)
    return st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        mappings,
        mappings.map(OrderedDict),
        mappings.map(lambda items: defaultdict(list, items)),
        st.dictionaries(KEYS, st.integers(), max_size=2).map(Counter),
        *(st.builds(cls, held=inner) for cls in (Box, Crate, Parcel)),
        st.builds(Pair, inner, inner),
    )


def through_a_journal(value):
    line = entries.encode(entries.EntryDef(Packer(RAN.append).value(value), (), None))
    [entry], unpacker = entries.decode([line]), Unpacker("r")
    Checker(unpacker).check(entry)
    json.dumps(unpacker.plain(entry.value))
    return unpacker.value(entry.value)


@fuzz(120, st.recursive(LEAVES, holders, max_leaves=6))
def test_a_value_comes_back_with_its_types(value):
    assert repr(through_a_journal(value)) == repr(value)


@pytest.mark.parametrize(
    "moment",
    [
        datetime.datetime(2026, 10, 25, 2, 30, fold=1),
        datetime.time(2, 30, tzinfo=datetime.timezone(datetime.timedelta(minutes=19, seconds=32))),
    ],
)
def test_a_time_keeps_its_fold_and_its_exact_offset(moment):
    assert repr(through_a_journal(moment)) == repr(moment)


@pytest.mark.parametrize(
    "wrap", [lambda x: [x], lambda x: {1: x}, Box, lambda x: Pair(x, 1), lambda x: Parcel(held=x)]
)
def test_the_deepest_value_that_is_written_is_read(wrap):
    value = ()
    for _ in range(MAX_DEPTH - 1):
        value = wrap(value)
    assert through_a_journal(value) == value
    with pytest.raises(Unreadable, match="too large"):
        through_a_journal(wrap(wrap(value)))


@pytest.mark.parametrize("shared", [[0] * 1000, "x" * 100_000, b"x" * 100_000], ids=type)
def test_what_a_value_shares_counts_each_time_towards_its_size(shared, monkeypatch):
    monkeypatch.setattr("actors.values.size.MAX_SIZE", 500_000)
    assert through_a_journal([shared] * 9) == [shared] * 9
    with pytest.raises(Unreadable, match="too large"):
        through_a_journal([shared] * 12)


@fuzz(
    80, edited('{"type":"EntryDef","value":{"dict":{"a":[1]}},"author":[],"exposure":null}', *'!{}[]",:\\\n')
)
def test_a_broken_line_is_refused_or_is_what_the_standard_library_reads(line):
    try:
        decoded = list(entries.decode([line]))
    except StoreError as error:
        assert "damaged" in str(error)
    else:
        read = json.loads(line.removeprefix(b"!").decode(errors="replace"))
        assert [each.value for each in decoded] == [read["value"]]


EAGER, ALIVE = class_name(Eager), class_name(Alive)


@pytest.mark.parametrize(
    "packed",
    [
        {"type": "unloaded:Thing"},
        {"foreign": ["pydantic.types:ImportString", "unloaded"]},
        {"foreign": [EAGER, {}]},
        {"foreign": [ALIVE, {}]},
        {"enum": [ALIVE, 1]},
        {"path": [ALIVE, "a"]},
        {"record": [ALIVE, {}]},
        {"record": [EAGER, {"held": 1, "__class__": {"type": ALIVE}}]},
        {"record": [EAGER, {"held": 1, "__deepcopy__": {"type": ALIVE}}]},
        {"record": [EAGER, {"held": 1, "close": {"type": ALIVE}}]},
        {"record": [EAGER, {"held": 1, "switch": 1}]},
        {"defaultdict": [{"type": ALIVE}, {"dict": {}}]},
        {"type": "lazy:Thing"},
        {"type": "tests.fuzz.test_journal_values:lazy"},
    ],
    ids=json.dumps,
)
def test_nothing_that_a_journal_names_is_imported_or_run(packed, tmp_path, monkeypatch):
    for name in "unloaded", "lazy":
        (tmp_path / f"{name}.py").write_text(f"from {__name__} import RAN\nRAN.append('import')")
    monkeypatch.syspath_prepend(tmp_path)
    spec = importlib.util.find_spec("lazy")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    spec.loader.exec_module(lazy := importlib.util.module_from_spec(spec))
    monkeypatch.setitem(sys.modules, "lazy", lazy)
    monkeypatch.setitem(globals(), "lazy", lazy)
    RAN.clear()
    with pytest.raises(Unreadable):
        Unpacker("r").value(packed)
    assert RAN == []


def test_an_error_names_no_class_but_an_exception():
    for cls, expected in (KeyError, KeyError), (Alive, None):
        assert Unpacker("r").error(stored_error(Error("failed", None, "", ("a",), cls))).exception is expected
