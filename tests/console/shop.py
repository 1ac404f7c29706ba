"""What the tests of the console's pages serve."""

import asyncio
from pathlib import Path

from orchestrator import Context, MiniAgent, Orchestrator, Policy, Price, TokenUsage, Workspace, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say

workspace = Workspace(".")


@tool
def refund(
    order: int,
    reason: str,
    items: list[dict[str, str]],
    amount: float = 250.0,
    notify_customer: bool = True,
    voucher: str | None = None,
) -> str:
    """Pay an order back."""
    return repr((order, reason, items, amount, notify_customer, voucher))


@skill(uses=[refund])
async def returns(
    ctx: Context, order: int = 1042, reason: str = "It arrived broken", key: str = "item"
) -> str:
    """Check a return and pay it back."""
    await ctx.call(MiniAgent("Check the return"))
    return await ctx.call(refund(order, reason, [{key: "Desk lamp"}, {key: "Bulb"}]))


@skill(uses=[workspace.write_file])
async def publish(ctx: Context, path: str, content: str) -> None:
    """Write a page."""
    await ctx.call(workspace.write_file(path, content))


@skill
async def delivery(ctx: Context, question: str = "Which day suits you for the delivery?") -> str:
    """Agree on a day."""
    return await ctx.ask_user(question)


@tool(read_only=True)
async def wait_for(path: str) -> None:
    while not Path(path).exists():
        await asyncio.sleep(0.05)


@tool(read_only=True)
def read_stock(path: str) -> str:
    return Path(path).read_text()


@skill(uses=[wait_for, read_stock])
async def stocktake(ctx: Context, start: str, stock: str) -> str:
    """Read the file `stock` once the file `start` exists."""
    await ctx.call(wait_for(start))
    return await ctx.call(read_stock(stock))


def reply(request):
    if "Refund" in request.goal and request.messages[-1].text.startswith("Refund"):
        return call_tool(returns)
    return say(f"Noted: {request.goal}").options(usage=TokenUsage(input=12_000, output=400))


app = Orchestrator(
    [returns, publish, delivery, stocktake],
    model=ScriptedModel(reply, price=Price(3, 15)),
    policy=Policy(approve=["refund", "write_file"]),
)
