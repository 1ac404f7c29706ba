import copy
import dataclasses
import datetime
import heapq
import json
import operator
import threading
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType, TypedDict

import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import (
    Call,
    CallFailed,
    Context,
    MergeConflict,
    Orchestrator,
    Restart,
    Result,
    skill,
    to_json,
    tool,
)
from tests.core.kit import echo, nap, run, traced, value_of

pytestmark = pytest.mark.looptime


class Point(msgspec.Struct, tag=True):
    xs: list[int]


class Sealed(msgspec.Struct, frozen=True):
    xs: list[int]


@dataclasses.dataclass
class Box:
    xs: list[int]


@dataclasses.dataclass(slots=True)
class Crate:
    xs: list[int]


class Order(pydantic.BaseModel):
    xs: list[int]
    link: pydantic.AnyUrl | None = None


class Row(NamedTuple):
    xs: list[int]


class Entry(TypedDict):
    xs: list[int]


RECORDS = [Point, Sealed, Box, Crate, Order, Row]
UserId = NewType("UserId", int)


@pytest.mark.parametrize("record", RECORDS)
async def test_a_shared_record_is_equal_and_read_only_all_the_way_down(record):
    async def main(ctx):
        seen = ctx.shared["record"]
        assert seen == record(xs=[1]) and record(xs=[1]) == seen and seen != record(xs=[2])
        assert isinstance(seen, record)
        with pytest.raises((TypeError, AttributeError)):
            seen.xs = []
        with pytest.raises(TypeError, match="read-only"):
            seen.xs.append(2)
        mine = copy.deepcopy(seen)
        mine.xs.append(2)
        return seen

    returned = await value_of(main, shared={"record": record(xs=[1])})
    assert type(returned) is record and type(returned.xs) is list and returned.xs == [1]


@pytest.mark.parametrize(
    "write",
    [
        lambda shared: operator.setitem(shared, "new", 1),
        lambda shared: operator.setitem(shared["a"], "list", 1),
        lambda shared: shared["a"].update(x=1),
        lambda shared: shared["a"]["list"].sort(),
        lambda shared: operator.iadd(shared["a"]["list"], [1]),
        lambda shared: heapq.heappush(shared["a"]["list"], 0),
        lambda shared: shared["a"]["set"].add(2),
        lambda shared: shared["a"]["tuple"][0].clear(),
    ],
)
async def test_writing_to_the_snapshot_raises(write):
    async def main(ctx):
        with pytest.raises(TypeError):
            write(ctx.shared)
        return ctx.shared["a"]

    data = {"list": [2, 1], "set": {1}, "tuple": ([1],)}
    assert await value_of(main, shared={"a": data}) == {"list": [2, 1], "set": {1}, "tuple": ([1],)}


DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.binary() | st.dates(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(DATA)
def test_what_is_read_or_returned_equals_what_was_put_in(data):
    @skill
    async def read(ctx):
        assert ctx.shared["data"] == data and data == ctx.shared["data"]
        return ctx.shared["data"]

    assert repr(Orchestrator().run_sync(read(), shared={"data": data}).unwrap()) == repr(data)


async def test_the_snapshot_is_frozen_once_and_shared_by_reference():
    @skill
    async def identity(ctx):
        return id(ctx.shared["data"])

    async def main(ctx):
        data["later"] = 1
        assert json.dumps(ctx.shared["data"]) == '{"xs": [1]}'
        return await ctx.call(identity()) == id(ctx.shared["data"])

    data = {"xs": [1]}
    assert await value_of(main, [identity], shared={"data": data})


async def test_a_share_reaches_later_children_only():
    @skill
    async def child(ctx):
        seen = sorted(ctx.shared)
        ctx.share(from_child=1)
        return seen

    async def main(ctx):
        earlier = ctx.spawn(child())
        ctx.share(a=1)
        assert await ctx.call(child()) == ["a", "given"]
        assert (await earlier.result()).value == ["given"]
        assert await ctx.call(child().options(only="given", shared={"b": 2})) == ["b", "given"]
        return sorted(ctx.shared)

    assert await value_of(main, [child], shared={"given": 0}) == ["a", "given"]


async def test_an_entry_given_to_the_run_cannot_be_replaced_even_after_trimming():
    async def main(ctx):
        with pytest.raises(ValueError, match="'user' was given to the run"):
            ctx.share(user="root")
        return await ctx.attempt(echo().options(only=[], shared={"user": "root"}))

    assert (await value_of(main, [echo], shared={"user": "ann"})).error.rule == "invalid_arguments"


def circular():
    data = {"items": []}
    data["items"].append(data)
    return data


def deep():
    data = []
    for _ in range(5_000):
        data = [data]
    return data


@pytest.mark.parametrize(
    ("make", "cause"), [(circular, "circular"), (deep, "100 levels"), (threading.Lock, "type lock")]
)
async def test_what_cannot_cross_is_named(make, cause):
    @skill
    async def give(ctx):
        return make()

    app = Orchestrator()
    for result in (await app.run(echo(), shared={"bad": make()}), await app.run(echo(make()))):
        assert result.error.rule == "invalid_arguments" and cause in result.error.message
        assert json.loads(to_json(result))["status"] == "refused"
    result = await app.run(give())
    assert result.status == "failed" and cause in result.error.message


async def test_a_value_with_repeated_parts_is_not_copied_once_for_each_route():
    data = [1]
    for _ in range(20):
        data = [data, data]
    returned = (await Orchestrator().run(echo(data), shared={"data": data})).unwrap()
    assert returned[0] is returned[1] and returned[0] is not data[0]


@pytest.mark.parametrize("record", RECORDS)
async def test_sender_and_receiver_share_nothing(record):
    kept = []

    @skill
    async def change(ctx, item: record) -> record:
        item.xs.append(2)
        kept.append(item)
        return item

    async def main(ctx):
        mine = record(xs=[1])
        returned = await ctx.call(change(mine))
        kept[0].xs.append(3)
        return mine.xs, returned.xs

    assert await value_of(main, [change]) == ([1], [1, 2])


async def test_a_result_that_is_passed_on_brings_no_shared_objects():
    @skill
    async def tamper(ctx, result: Result[list[int]]):
        result.value.append(2)
        with pytest.raises(TypeError):
            result.call.arguments["value"].append(2)

    async def main(ctx):
        mine = [1]
        result = await ctx.attempt(echo(mine))
        await ctx.call(tamper(result))
        return mine, result.value

    assert await value_of(main, [echo, tamper]) == ([1], [1])


@pytest.mark.parametrize(
    "value",
    [
        Counter("aab"),
        defaultdict(list, a=[1]),
        Path("a.md"),
        datetime.timedelta(1),
        Order(xs=[1], link="https://example.com"),
        {(1, 2): frozenset({3})},
    ],
)
async def test_a_copy_keeps_its_type(value):
    returned = (await Orchestrator().run(echo(value))).unwrap()
    assert returned == value and type(returned) is type(value)


def taking(hint):
    @skill
    async def take(ctx: Context, x: hint) -> Any:
        return x

    return take


@pytest.mark.parametrize(
    ("hint", "given", "received"),
    [
        (float, 1, 1.0),
        (float | int, 1, 1),
        (Path, "a.md", Path("a.md")),
        (datetime.date, "2026-01-02", datetime.date(2026, 1, 2)),
        (str | datetime.date, "2026-01-02", "2026-01-02"),
        (tuple[int, str], [1, "a"], (1, "a")),
        (set[int], [1], {1}),
        (dict[int, str], {"1": "a"}, {1: "a"}),
        (list[Box], [{"xs": [1]}], [Box([1])]),
        (Box | Crate, Crate([1]), Crate([1])),
        (Order | None, {"xs": [1]}, Order(xs=[1])),
        (Entry, {"xs": [1]}, {"xs": [1]}),
        (UserId, 1, 1),
    ],
)
async def test_an_argument_arrives_as_its_annotation_says(hint, given, received):
    value = (await Orchestrator([taking(hint)]).run(Call("take", x=given))).unwrap()
    assert value == received and type(value) is type(received)


@pytest.mark.parametrize(
    ("hint", "given", "cause"),
    [
        (int, "1", "expected int, got str"),
        (int, True, "got bool"),
        (list[str], "abc", "expected list, got str"),
        (list[Point], [Point(["a"])], "got str at [0].xs[0]"),
        (Box | None, Box("abc"), "at .xs"),
        (Literal["a", "b"], "c", "one of 'a', 'b'"),
        (Annotated[int, msgspec.Meta(gt=0)], 0, ">= 1"),
        (Box | Crate, {"xs": [1]}, "both Box and Crate"),
        (Entry, {}, "missing the key 'xs'"),
        (Order, {"xs": "a"}, "valid list"),
        (int | str, None, "expected int | str, got None"),
    ],
)
async def test_an_argument_that_does_not_fit_is_refused(hint, given, cause):
    result = await Orchestrator().run(taking(hint)(given))
    assert (result.status, result.error.rule) == ("refused", "invalid_arguments")
    assert "Argument 'x'" in result.error.message and cause in result.error.message


async def test_a_return_value_is_checked():
    @tool
    async def count() -> int:
        return "many"

    result = await Orchestrator().run(count())
    assert result.status == "failed" and "return value of 'count': expected int" in result.error.message


@skill(uses=[nap])
async def write(ctx, after: float, output):
    await ctx.call(nap(after))
    return output


async def merged(outputs, delays, rules=None):
    async def main(ctx):
        async with ctx.as_completed(map(write, delays, outputs)) as results:
            return ctx.merge([result async for result in results], rules=rules)

    return await run(main, [write])


@pytest.mark.parametrize("delays", [(1, 2), (2, 1)])
async def test_a_merge_is_the_same_in_any_finishing_order(delays):
    result = await merged([{"roll": 4, "xs": [1]}, {"prime": True, "xs": [2]}], delays, {"xs": operator.iadd})
    assert list(result.value.items()) == [("roll", 4), ("xs", [1, 2]), ("prime", True)]


async def test_structs_merge_and_equal_values_need_no_rule():
    assert (await merged([Point([1]), Order(xs=[1])], (1, 2))).value == {"xs": [1], "link": None}


async def test_a_conflict_names_both_writers():
    error = (await merged([{"roll": 4}, {"roll": 5}], (2, 1))).error
    assert error.exception is MergeConflict
    assert (
        "main > write (call 0.0) and main > write (call 0.1)" in error.message and "'roll'" in error.message
    )


async def test_a_merge_never_drops_a_failure():
    async def main(ctx):
        with pytest.raises(CallFailed, match="boom"):
            ctx.merge(await ctx.gather([echo({"a": 1}), nap(0, fail=True)]))

    await value_of(main, [echo, nap])


async def test_json_keeps_its_shape_around_text_that_is_not_unicode():
    result = await Orchestrator().run(echo({"name": Path("caf\udce9")}))
    assert json.loads(to_json(result))["value"] == {"name": "caf\udce9"}


async def test_rounds_that_see_all_earlier_results_do_not_grow_without_bound():
    @skill
    async def debate(ctx, earlier: list[Result[int]]) -> int:
        return len(earlier)

    @skill(uses=[debate])
    async def main(ctx):
        results = []
        for _ in range(120):
            results = [*results, await ctx.attempt(debate(results))]
        return results[-1]

    result, _ = await traced(Orchestrator(), main())
    assert result.value.value == 119 and len(to_json(result)) < 100_000


async def test_the_deepest_allowed_value_passes_through_events_and_records():
    data = []
    for _ in range(99):
        data = [data]
    result, _ = await traced(Orchestrator(), echo(data).options(restart=Restart(1)))
    assert result.value == data


async def test_a_frozen_value_is_not_frozen_again():
    async def main(ctx):
        ctx.share(again=ctx.shared["data"])
        return ctx.shared["again"] is ctx.shared["data"]

    assert await value_of(main, shared={"data": {"xs": [1]}})


async def test_an_error_can_be_returned_and_a_huge_number_passed():
    @tool
    async def size(number: int) -> int:
        return number.bit_length()

    async def main(ctx):
        return (await ctx.attempt(nap(0, fail=True))).error, await ctx.call(size(10**5000))

    error, bits = await value_of(main, [nap, size])
    assert (error.exception, bits) == (ValueError, 16_610)
