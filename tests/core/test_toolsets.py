"""Tools that are known only once their provider has started."""

import pytest

from actors.definitions.toolset import Toolset
from orchestrator import Call, MiniAgent, Orchestrator, Policy, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.core.kit import echo


class Shop(Toolset):
    asked = 0

    async def tools(self):
        async def act(count: int = 1) -> int:
            return count

        self.asked += 1
        return {name: tool(act, name=name) for name in ("shop.get_price", "shop.get_stock", "shop.buy")}


def app_with(outer, inner, policy=None, model=None):
    @skill(uses=inner)
    async def clerk(ctx, name: str):
        return await ctx.call(MiniAgent("Work", ["*"]) if name == "agent" else Call(name, count=2))

    @skill(uses=[clerk.with_tools if outer == "with_tools" else [clerk, outer]])
    async def main(ctx, name: str):
        return await ctx.call(clerk(name))

    return Orchestrator([main, Shop("shop")], policy=policy, model=model)


@pytest.mark.filterwarnings("ignore:Blocked route")
@pytest.mark.parametrize(
    ("outer", "inner", "policy", "name", "rule"),
    [
        ("with_tools", "shop.*", None, "shop.buy", None),
        ("with_tools", "*", None, "shop.buy", None),
        ("with_tools", "shop.get_*", None, "shop.get_price", None),
        ("with_tools", "shop.get_*", None, "shop.buy", "undeclared"),
        ("with_tools", "shop.*", None, "shop.steal", "undeclared"),
        ("with_tools", "shop.*", Policy(deny="*buy"), "shop.buy", "denied"),
        ("shop.get_*", "shop.*", None, "shop.get_stock", None),
        ("shop.get_*", "shop.*", None, "shop.buy", "indirect"),
        ([], "shop.*", Policy(indirect={"main": "shop.b*"}), "shop.buy", None),
    ],
)
async def test_authority_goes_by_name(outer, inner, policy, name, rule):
    result = await app_with(outer, inner, policy).run(Call("main", name=name))
    assert (result.error.rule if rule else result.value) == (rule or 2)


async def test_an_agent_is_offered_what_its_spawner_lists():
    model = ScriptedModel([call_tool("shop_get_price", count="two"), say("Done")])
    await app_with("with_tools", "shop.get_*", model=model).run(Call("main", name="agent"))
    assert [spec.name for spec in model.requests[0].tools] == ["shop_get_price", "shop_get_stock"]
    assert "invalid_arguments" in model.requests[1].messages[-1].text


async def test_nothing_starts_until_it_is_used_or_if_it_is_overridden():
    shop = Shop("shop")
    app = Orchestrator([echo, shop])
    with app.override(tools={"shop.buy": lambda: "pretended"}):
        assert (await app.run(Call("shop.buy"))).value == "pretended"
    assert (await app.run(echo(1))).value == 1 and shop.asked == 0
