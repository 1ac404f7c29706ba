"""Source templates, compound keys, page tokens and globs."""

import fnmatch
from typing import Any

import pytest
from hypothesis import strategies as st

from orchestrator import MCPServer, Orchestrator, skill, tool
from orchestrator.skillfiles.grants import _within
from orchestrator.storage.tasks.keys import key, parts
from orchestrator.storage.tasks.page_tokens import PageTokens
from orchestrator.tasks import Invalid, Query
from orchestrator.workspace.boundary import Boundary
from orchestrator.workspace.patterns import alternatives, fits
from orchestrator.workspace.search import find
from tests.fuzz.kit import ANY_TEXT, fuzz, soup

FIELDS = soup(
    "a", "b", "0", ".real", "[0]", "[", "]", ".", "!r", "!", ":", ">9", "999999999", "{b}", "c", most=4
)
TEMPLATES = st.lists(
    FIELDS.map("{a%s}".__mod__) | FIELDS.map("{%s}".__mod__) | soup("{", "}", "{{", most=2), max_size=2
).map("".join)
ARGUMENTS = st.sampled_from(["", "text", 7, 10**9, 10**400, 0.5, None, [], ["x"]])


def fetch(a: Any, b: Any = 0) -> None: ...


@fuzz(160, TEMPLATES.filter(bool), ARGUMENTS, ARGUMENTS)
def test_a_source_is_short_and_needs_only_the_arguments_that_it_names(template, a, b):
    try:
        defined, arguments = tool(fetch, source=template), {"a": a, "b": b}
        source = defined.source_of(arguments)
    except ValueError as error:
        assert repr(template) in str(error)
    else:
        assert source == template.format(**{name: arguments[name] for name in defined.naming})
        assert len(source) < 5000


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{a:{b}}", "from an argument"),
        ("{a:999999999}", "999 at most"),
        ("{a!x}", "!x"),
        ("{a", "expected '}'"),
    ],
)
def test_an_unfit_template_is_refused_where_it_is_written(template, cause):
    with pytest.raises(ValueError, match=cause):
        tool(fetch, source=template)
    with pytest.raises(ValueError, match=cause):
        MCPServer("files", "server", sources={"*": template})


async def test_a_call_that_does_not_fit_its_template_fails_before_the_tool_runs():
    ran = []

    @tool(source="doc:{names[0]}")
    async def read(names: list[str]) -> None:
        ran.append(names)

    @skill(uses=[read])
    async def reader(ctx):
        await ctx.call(read([]))

    result = await Orchestrator([reader]).run(reader())
    assert "source='doc:{names[0]}' does not fit" in result.error.message and not ran


@fuzz(
    80,
    st.lists(st.lists(soup(":", "%", "3A", "%3A", most=2) | ANY_TEXT, min_size=1, max_size=3), max_size=8),
)
def test_different_names_never_share_a_key(lists):
    assert [parts(key(*names)) for names in lists] == lists
    assert len({key(*names) for names in lists}) == len(set(map(tuple, lists)))


NAMES = st.sampled_from(["a", "a:", ":a", "a%3A", "a.b"]) | ANY_TEXT.filter(bool)
QUERIES = st.builds(Query, st.none() | NAMES, st.sampled_from([None, "working"]), st.integers(0, 1))
LISTINGS, POSITIONS = st.tuples(NAMES, QUERIES), st.tuples(st.integers(0, 10**18), NAMES)
OLD, NEW = b"an old key, long enough", b"a new key, long enough"


@fuzz(60, LISTINGS, LISTINGS, POSITIONS)
def test_a_page_token_gives_its_position_to_its_own_listing_alone(listing, other, position):
    token = PageTokens([OLD]).write(*listing, position)
    assert PageTokens([NEW, OLD]).read(*listing, token) == position
    for keys, asker in (
        ([NEW], listing),
        ([OLD], other),
        ([OLD], (other[0], listing[1])),
        ([OLD], (listing[0], other[1])),
    ):
        if (keys, asker) != ([OLD], listing):
            with pytest.raises(Invalid, match="not from this listing"):
                PageTokens(keys).read(*asker, token)


@fuzz(60, LISTINGS, POSITIONS, st.integers(0, 80), st.integers(0, 80), ANY_TEXT)
def test_a_changed_page_token_is_refused(listing, position, at, length, piece):
    token = (tokens := PageTokens([NEW])).write(*listing, position)
    if (changed := token[:at] + piece + token[at + length :]) != token:
        with pytest.raises(Invalid, match="not from this listing"):
            tokens.read(*listing, changed)


def fits_by_trying(names, pattern):
    if not pattern:
        return not names
    if pattern[0] == "**":
        return any(fits_by_trying(names[skip:], pattern[1:]) for skip in range(len(names) + 1))
    return (
        bool(names) and fnmatch.fnmatchcase(names[0], pattern[0]) and fits_by_trying(names[1:], pattern[1:])
    )


GLOBS = soup(*"ab*?[]!-^\\&~|", "[b-a]", most=5)
PARTS = st.sampled_from(["**", "*", "a", "a*", "[!a]"]) | GLOBS


@fuzz(80, st.lists(st.sampled_from(["a", "b", "ab", "["]), max_size=4), st.lists(PARTS, max_size=4))
def test_a_path_fits_a_glob_just_if_some_way_of_matching_does(names, pattern):
    assert fits(names, tuple(pattern)) == fits_by_trying(names, pattern)


@fuzz(80, soup("{a,b}", "{,}", *"{},a", most=10))
def test_braces_give_few_alternatives_and_none_longer_than_the_pattern(pattern):
    try:
        found = alternatives(pattern)
    except ValueError as error:
        assert "more than 64" in str(error)
    else:
        assert 0 < len(found) <= 64 and all(len(each) <= len(pattern) for each in found)
        assert found == [pattern] or "," in pattern


SHORT = st.text("ab*?[]", max_size=3)


@fuzz(120, SHORT, SHORT)
def test_a_request_within_a_grant_matches_no_name_that_the_grant_does_not(request_, grant):
    names = [a + b + c for a in ("", *"ab[]") for b in ("", *"ab[]") for c in ("", *"ab")]
    if _within(request_, grant):
        assert set(fnmatch.filter(names, request_)) <= set(fnmatch.filter(names, grant))


def test_globs_that_invite_backtracking_end():
    assert not fits(["a"] * 200, ("**", "a") * 100 + ("b",))
    assert not fits(["a" * 255], ("*a" * 100 + "b",))


def test_a_run_of_double_stars_finds_what_one_does(tmp_path):
    (tmp_path / "a/a").mkdir(parents=True)
    for name in "b.py", "a/b.py", "a/a/b.py":
        (tmp_path / name).touch()
    assert find(Boundary(tmp_path, "the folder"), ".", "**/" * 300 + "a/a/*.py") == ["a/a/b.py"]
