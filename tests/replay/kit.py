"""A shop whose code can be changed between a run and its replay."""

from orchestrator import Context, MiniAgent, Orchestrator, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say


class Shop:
    def __init__(self, store, flow=None, instructions="Be kind.", **options):
        self.ran = ran = []

        @tool(read_only=True)
        async def price(item: str) -> int:
            """What an item costs."""
            ran.append(("price", item))
            return len(item)

        @tool
        async def pay(amount: int) -> str:
            """Pay a customer."""
            ran.append(("pay", amount))
            return f"paid {amount}"

        @skill(uses=[price, pay])
        async def refund(ctx: Context, item: str):
            if flow:
                return await flow(ctx, self, item)
            return await ctx.call(MiniAgent(f"Refund {item}", [price, pay], instructions=instructions))

        self.price, self.pay, self.refund = price, pay, refund
        self.app = Orchestrator([refund], store=store, **options)

    async def record(self):
        result = await self.app.run(self.refund("lamp"))
        self.ran.clear()
        return result


def clerk(amount=4):
    return ScriptedModel([call_tool("price", item="lamp"), call_tool("pay", amount=amount), say("Done.")])


async def plain(ctx, shop, item):
    return await ctx.call(shop.pay(await ctx.call(shop.price(item))))


SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("sums")
@server.tool()
def double(n: int) -> int:
    '''Twice n.'''
    return 2 * n
server.run()
"""
