"""A record's class changes while a run waits."""

import dataclasses
from typing import NamedTuple

import attrs
import msgspec
import pydantic
import pytest

from orchestrator import StoreError, skill, tool

pytestmark = pytest.mark.looptime

KINDS = {
    "pydantic": ("class Order(pydantic.BaseModel):", "pydantic.Field(default_factory=list)"),
    "pydantic dataclass": (
        "@pydantic.dataclasses.dataclass\nclass Order:",
        "pydantic.Field(default_factory=list)",
    ),
    "dataclass": ("@dataclasses.dataclass\nclass Order:", "dataclasses.field(default_factory=list)"),
    "slots": (
        "@dataclasses.dataclass(slots=True, frozen=True)\nclass Order:",
        "dataclasses.field(default_factory=list)",
    ),
    "struct": ("class Order(msgspec.Struct):", "[]"),
    "named tuple": ("class Order(NamedTuple):", "[]"),
    "attrs": ("@attrs.define\nclass Order:", "attrs.Factory(list)"),
}


@pytest.fixture
def deploy(machine, monkeypatch):
    """Gives an app whose module defines `Order` with these lines, and a call of its skill."""

    def deployed(kind, *lines):
        names = {each.__name__: each for each in (attrs, dataclasses, msgspec, pydantic, NamedTuple)}
        names["__name__"] = __name__
        exec("\n    ".join([KINDS[kind][0], *lines]), names)
        Order = names["Order"]
        monkeypatch.setitem(globals(), "Order", Order)

        @tool
        async def charge(number: int) -> Order:
            deployed.charges.append(number)
            return Order(number=number)

        @skill(uses=[charge])
        async def main(ctx, order: Order):
            charged = await ctx.call(charge(order.number))
            await ctx.ask_user("Go on?")
            return order, charged

        return machine.app(main), main, Order

    deployed.charges = []
    return deployed


async def waiting_run(deploy, kind, *lines):
    app, main, order = deploy(kind, "number: int", *lines)
    result = await app.run(main(order(number=1)), run_id="r")
    await app.answer("r", result.pending[0].id, "Yes")


@pytest.mark.parametrize("kind", KINDS)
async def test_a_new_optional_field_has_its_default_in_stored_values(deploy, kind):
    await waiting_run(deploy, kind)
    app, _, order = deploy(kind, "number: int", "note: str = 'none'", f"tags: list = {KINDS[kind][1]}")
    assert (await app.resume("r")).unwrap() == (order(number=1, note="none", tags=[]),) * 2
    assert deploy.charges == [1]


async def test_a_new_private_attribute_has_its_default_in_stored_values(deploy):
    await waiting_run(deploy, "pydantic")
    app, _, _ = deploy("pydantic", "number: int", "_seen: int = 7")
    assert [each._seen for each in (await app.resume("r")).unwrap()] == [7, 7]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lines", [("note: str", "memo: str = ''"), ("comment: str = ''",)], ids=str)
async def test_a_required_or_renamed_field_is_named_and_the_run_stays_resumable(deploy, kind, lines):
    await waiting_run(deploy, kind, "memo: str = 'keep me'")
    with pytest.raises(StoreError, match=lines[0].partition(":")[0]):
        await deploy(kind, "number: int", *lines)[0].resume("r")
    app, _, _ = deploy(kind, "number: int", "memo: str = ''")
    assert (await app.resume("r")).unwrap()[1].memo == "keep me"
