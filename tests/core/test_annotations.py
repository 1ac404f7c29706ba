"""Annotations as strings, and the less common forms."""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from functools import partial
from pathlib import Path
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
