"""A damaged journal is refused or read, by `resume`, `show`, `why` and the report. It crashes none."""

import json
import math

import pytest
from hypothesis import strategies as st

from tests.fuzz.journals import read_everywhere, samples
from tests.fuzz.kit import fuzz

KINDS = ["dict", "tuple", "set", "pairs", "Counter", "defaultdict", "answer", "object", "result", "record"]
KINDS += ["row", "enum", "path", "foreign", "text", "bytes", "int", "float", "type", "unset", "ref", "lost"]
ODD = [None, True, "", "\ud800", -1, 0, 1, 2, 5, 2**53, 10**400, 0.5, -1e300, 1e300, math.nan, math.inf]
VALUES = st.recursive(
    st.sampled_from(ODD),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KINDS), inner, max_size=1),
    max_leaves=3,
)
PICK = st.integers(0, 2**16)
HARMS = ["replace", "borrow", "delete", "nudge", "drop", "repeat", "move", "cut"]


def spots(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from spots(holder[key])


def harm(entries, how, line, spot, other, value):
    entry, donor = entries[line % len(entries)], entries[other % len(entries)]
    found, lent = list(spots(entry)), list(spots(donor))
    holder, key = found[spot % len(found)]
    if how == "replace" or (how == "nudge" and type(holder[key]) is not int):
        holder[key] = value
    elif how == "nudge":
        holder[key] += other % 7 - 3
    elif how == "borrow":
        lender, its_key = lent[spot % len(lent)]
        holder[key] = json.loads(json.dumps(lender[its_key]))
    elif how == "delete" and key != "type":
        del holder[key]
    elif how == "cut":
        del entries[line % len(entries) + 1 :]
    elif how in ("move", "repeat"):
        entries.insert(other % len(entries), entries.pop(line % len(entries)) if how == "move" else entry)
    elif len(entries) > 1:
        del entries[line % len(entries)]


@pytest.fixture
def refusals(tmp_path, monkeypatch):
    return lambda store: read_everywhere(store, tmp_path / "page.html", monkeypatch)


def test_the_samples_are_sound_and_hold_every_kind_of_entry(refusals):
    for store in samples():
        assert all("Nobody in this run claimed" in each for each in refusals(store.holding(store.entries)))
    assert len({entry["type"] for store in samples() for entry in store.entries}) == 17


@fuzz(60, PICK, st.lists(st.tuples(st.sampled_from(HARMS), PICK, PICK, PICK, VALUES), min_size=1, max_size=3))
def test_any_damage_is_refused_in_words_or_read(refusals, sample, harms):
    store = samples()[sample % len(samples())]
    entries = store.entries
    for each in harms:
        harm(entries, *each)
    assert all(refusals(store.holding(entries)))


def finished():
    store = next(store for store in samples() if store.status == "ok")
    return store, store.entries


def first(entries, kind):
    return next(entry for entry in entries if entry["type"] == kind)


def nested(levels):
    return [nested(levels - 1)] if levels else 0


@pytest.mark.parametrize(
    ("kind", "change", "flaw"),
    [
        ("ExposureDef", {"new": -1}, ">= 0"),
        ("ExposureDef", {"source": None}, "neither a source nor a union"),
        ("ClaimDef", {"depends_on": [10**6]}, "is missing"),
        ("Replied", {"message": None}, "Expected `int`"),
        ("Started", {"time": 1e300}, "$.time"),
        ("Started", {"arguments": {"to": nested(400)}}, "nested too deeply"),
        ("Started", {"arguments": {"to": {"foreign": ["x:Y", nested(400)]}}}, "nested too deeply"),
        ("Started", {"arguments": {"to": {"pickle": ""}}}, "no known kind"),
        ("Claimed", {"support": {"record": ["tests.fuzz.journals:Note", {}]}}, "support"),
    ],
)
def test_every_reader_names_the_flaw(refusals, kind, change, flaw):
    store, entries = finished()
    first(entries, kind).update(change)
    said = refusals(store.holding(entries))
    assert len(said) == 7 and all("is damaged" in each and flaw in each for each in said)


def test_a_claim_cannot_rest_on_itself(refusals):
    store, entries = finished()
    claim = first(entries, "ClaimDef")
    claim["depends_on"] = [[each for each in entries if each["type"].endswith("Def")].index(claim)]
    assert "is missing" in refusals(store.holding(entries))[0]


def test_a_claim_by_no_call_is_refused_and_one_that_saw_nothing_does_not_count(refusals):
    store, entries = finished()
    claim = next(each for each in entries if each["type"] == "ClaimDef" and each.get("key"))
    claim["exposure"] = None
    assert refusals(store.holding(entries)) == []
    claim["call"] = [1]
    assert "the call that made a claim is missing" in refusals(store.holding(entries))[0]


@pytest.mark.parametrize("stage", [0, 3], ids=["waiting", "finished"])
def test_parts_that_are_shared_at_each_of_many_levels_are_walked_once(refusals, stage):
    store = samples()[stage]
    entries = store.entries
    defined = [each for each in entries if each["type"].endswith("Def")]
    claim = next(each for each in defined if each.get("key"))
    exposure, cited = claim["exposure"], defined.index(claim)
    for number in range(len(defined), len(defined) + 2200, 2):
        entries.append({"type": "ExposureDef", "old": exposure, "new": exposure, "route": ["from", ["a"]]})
        entries.append(claim | {"exposure": number, "depends_on": [cited, cited], "number": number})
        exposure, cited = number, number + 1
    entries.append({"type": "Claimed", "claim": cited, "time": 1.0})
    last = [each for each in entries if each["type"] == "Ended" and each["result"].get("claims")][-1]
    entries.append(last | {"result": last["result"] | {"exposure": exposure, "claims": [cited]}})
    assert refusals(store.holding(entries)) == []
