"""What a model is offered when servers are denied or broken."""

import pytest

from orchestrator import Context, MCPServer, MiniAgent, Orchestrator, Policy, skill
from orchestrator.testing import ScriptedModel, say
from tests.core.kit import echo
from tests.core.test_toolsets import Shop


@pytest.mark.parametrize(
    ("deny", "offered", "asked"),
    [
        (["shop.*"], {"echo"}, 0),
        (["shop.get_*", "echo"], {"shop_buy"}, 1),
        (["shop.?", "shop.get_*"], {"echo", "shop_buy"}, 1),
    ],
)
async def test_nothing_denied_is_offered_or_started(deny, offered, asked):
    shop, model = Shop("shop"), ScriptedModel(say("Done"))
    await Orchestrator(model=model, policy=Policy(deny=deny)).run(MiniAgent("Go", [shop, echo]))
    assert ({tool.name for tool in model.requests[0].tools}, shop.asked) == (offered, asked)


async def test_agents_go_on_without_a_broken_server_unless_it_is_all_they_have(tmp_path, caplog):
    broken, model = MCPServer("gone", tmp_path / "missing"), ScriptedModel(lambda _: say("Done"))

    @skill(uses=[broken, echo])
    async def twice(ctx: Context):
        return [await ctx.call(MiniAgent("Go", [broken, echo])) for _ in range(2)]

    app = Orchestrator([twice], model=model)
    assert (await app.run(twice())).value == ["Done", "Done"]
    assert all('"gone.*" are unavailable' in request.instructions for request in model.requests)
    assert ["could not start" in message for message in caplog.messages] == [True]
    assert "could not start" in (await app.run(MiniAgent("Go", [broken]))).error.message
