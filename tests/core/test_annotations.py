"""Annotations as strings, and the less common forms."""

from __future__ import annotations

import datetime
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Annotated, Generic, NotRequired, TypedDict, TypeVar

import msgspec
import pydantic
import pytest

from orchestrator import Call, Deps, MiniAgent, Orchestrator, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.core.kit import content

T = TypeVar("T")
User = Deps[str]


class Options(TypedDict):
    size: Annotated[int, msgspec.Meta(gt=0)]
    note: NotRequired[str]


class Patch(msgspec.Struct):
    name: str | msgspec.UnsetType = msgspec.UNSET


@dataclass
class Held(Generic[T]):
    items: list[T]


@dataclass
class Positive:
    n: int

    def __post_init__(self):
        assert self.n > 0


@pydantic.dataclasses.dataclass
class Amount:
    cents: int = pydantic.Field(gt=0)


class Booking(pydantic.BaseModel, strict=True):
    day: datetime.date


def taking(hint):
    async def take(x): ...

    take.__annotations__ = {"x": hint}
    return tool(take)


@pytest.mark.parametrize(
    ("hint", "good", "bad"),
    [
        (Options, {"size": 1}, {"size": -1}),
        (Patch, Patch(), Patch(1)),
        (Held[int], Held([1]), Held(["a"])),
        (Positive, {"n": 1}, {"n": 0}),
        (Positive | Held[int], {"items": []}, {"other": 1}),
        (pydantic.PositiveInt, 1, -1),
        (pydantic.HttpUrl, "https://example.com", "nowhere"),
        (Amount, {"cents": 1}, {"cents": -1}),
        (Booking, {"day": "2026-01-02"}, {"day": "soon"}),
    ],
)
async def test_it_is_enforced_and_can_be_offered_to_a_model(hint, good, bad):
    take = taking(hint)
    app = Orchestrator([take], model=ScriptedModel([say("done")]))
    (await app.run(take(good))).unwrap()
    assert (await app.run(take(bad))).error.rule == "invalid_arguments"
    (await app.run(MiniAgent("Take", [take]))).unwrap()


async def test_what_the_operator_binds_is_no_argument():
    async def read(user: User, name: Path, root: str) -> str:
        """Read a file."""
        return f"{user} reads {root}/{name}"

    bound = tool(partial(read, root="docs"))
    steps = [call_tool(bound, name="a", **extra) for extra in ({}, {"root": "etc"}, {"user": "admin"})]
    model = ScriptedModel([steps, say("done")])
    result = await Orchestrator(model=model).run(MiniAgent("Read", [bound]), deps="ann")
    [spec] = model.requests[0].tools
    assert (list(spec.parameters["properties"]), spec.description) == (["name"], "Read a file.")
    assert [m.is_error or content(m) for m in result.messages[2:5]] == ["ann reads docs/a", True, True]


async def test_a_callable_object_is_a_tool():
    class Suffix:
        async def __call__(self, path: Path) -> str:
            return path.suffix

    assert (
        await Orchestrator([tool(Suffix(), name="suffix")]).run(Call("suffix", path="a.md"))
    ).value == ".md"


FORWARD = """
@tool(read_only=True)
def echo(pool: Deps[NeverImported], entry: Entry) -> list[Entry]:
    return [entry]

@skill
class Keeper(Actor[int, int]):
    def __init__(self, entry: Entry):
        self.entry = entry

    async def receive(self, ctx: Context, message: int) -> int:
        return self.entry.before.n + message

@skill(uses=[echo, Keeper])
async def root(ctx: Context, entry: Entry) -> int:
    keeper = await ctx.start(Keeper, *await ctx.call(echo(entry)))
    return await ctx.call(keeper.message(1))

@dataclass
class Entry:
    n: int
    before: Entry | None = None
"""


async def test_an_annotation_may_name_what_comes_later_or_exists_only_for_the_type_checker(monkeypatch):
    # From Python 3.14 on, programs leave the future import out.
    future = "from __future__ import annotations\n" * (sys.version_info < (3, 14))
    imports = (
        "from dataclasses import dataclass\nfrom orchestrator import Actor, Context, Deps, skill, tool\n"
    )
    monkeypatch.setitem(sys.modules, "forward", module := ModuleType("forward"))
    exec(compile(future + imports + FORWARD, "forward.py", "exec", dont_inherit=True), vars(module))
    app = Orchestrator([module.root])
    assert (await app.run(module.root({"n": 1, "before": {"n": 2}}), deps="pool")).unwrap() == 3
    assert (await app.run(module.root({"n": "one"}), deps="pool")).error.rule == "invalid_arguments"


async def test_a_generic_dataclass_made_with_its_parameter_crosses():
    result = await Orchestrator().run(taking(Held[int])(Held[int]([1])))
    assert result.status == "ok"
