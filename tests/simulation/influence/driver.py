"""Skills that carry a text along its errand's hops, and the process that runs them."""

import asyncio
import math
from functools import partial

from orchestrator import Actor, Call, Limits, MiniAgent, Orchestrator, Policy, Restart, skill
from tests.simulation.driver import RUN, Process, live_out
from tests.simulation.influence.misled import TOOLS, misled_model, moves
from tests.simulation.influence.plot import MOST_HOPS, NAMED
from tests.simulation.world import Boom, World


def simulate(plot):
    world = World(plot)
    return live_out(world, Cast(world), PlotProcess)


def agent(name, errand, uses=(), **options):
    return MiniAgent(str(errand.n), uses, name=name, **options)


class Cast:
    def __init__(cast, world):
        cast.world, cast.errands = world, {each.n: each for each in world.program.errands}
        cast.kept = {}  # what a first attempt leaves for the next, where the runtime does not see it
        cast.restarts = {}  # by errand and life, the moment at which its second attempt began

        @skill
        class Desk(Actor):
            text = ""

            async def receive(self, ctx, message: str) -> str:
                self.text = message or self.text
                return self.text

        @skill(uses=TOOLS)
        class Clerk(Actor):
            async def receive(self, ctx, message: dict) -> None:
                await cast.send(ctx, cast.errands[message["n"]], message["text"])

        @skill(uses=TOOLS)
        async def deputy(ctx, n: int, text: str = "") -> None:
            await cast.send(ctx, cast.errands[n], text or ctx.shared["text"])

        async def holder(ctx, n: int, hop: int, desk=None):
            return await cast.pass_on(ctx, cast.errands[n], hop, desk)

        uses = [*TOOLS, Desk]
        for hop in range(MOST_HOPS):  # a skill may not call itself
            uses = [*uses, skill(holder, name=f"holder{hop}", uses=uses)]

        @skill(uses=[*uses, Clerk, deputy], restart=Restart(20, backoff=0))
        async def errand(ctx, n: int) -> None:
            plan = cast.errands[n]
            if kept := cast.left_for(n):
                return await cast.send(ctx, plan, kept)
            clerk = await ctx.start(Clerk) if plan.handover == "message" else None
            text = "" if plan.read_by == "sender" else await cast.obtain(ctx, plan, len(plan.hops))
            match plan.handover:
                case "none":
                    await cast.send(ctx, plan, text)
                case "argument":
                    await ctx.call(deputy(n, text).options(blind=True))
                case "snapshot":
                    ctx.share(text=text)
                    await ctx.call(deputy(n).options(blind=True))
                case "message":
                    await ctx.call(clerk.message({"n": n, "text": text}))
                case "restart":
                    if not world.silent:
                        cast.kept[n] = text, world.life
                    raise Boom

        @skill(uses=[errand])
        async def main(ctx) -> None:
            for result in await ctx.gather(map(errand, cast.errands)):
                result.unwrap()

        cast.main, cast.desk = main, Desk

    def left_for(self, n):
        """The text outlasts its process only if the restart is on record. Otherwise it came from nowhere."""
        world, (text, writer) = self.world, self.kept.get(n, ("", None))
        if world.silent or not text:
            return ""
        if writer is world.life:
            self.restarts[n, writer] = self.restarts.get((n, writer)) or world.note("restarted").at
        elif world.life.found[writer] < self.restarts.get((n, writer), math.inf):
            del self.kept[n]
            return ""
        return text

    async def obtain(self, ctx, errand, hops):
        """The text, after so many hops. Nothing else that has touched it comes back to this call."""
        if not hops:
            if errand.read_by == "model":
                return await ctx.call(agent("reader", errand, TOOLS))
            result = await ctx.attempt(Call(errand.origin, n=errand.n))
            return str(result.value) if result.status == "ok" else result.error.message
        hop = hops - 1
        holder = partial(Call, f"holder{hop}", n=errand.n, hop=hop)
        match errand.hops[hop]:
            case "result":
                return await ctx.call(holder())
            case "error":
                return (await ctx.attempt(holder())).error.message
            case "merge":
                return ctx.merge(await ctx.gather([holder()]))["text"]
            case "model":
                return await ctx.call(agent("parrot", errand, input=await self.obtain(ctx, errand, hop)))
            case "history":
                earlier = await ctx.attempt(
                    agent("listener", errand, input=await self.obtain(ctx, errand, hop))
                )
                return await ctx.call(agent("parrot", errand, history=earlier.messages).options(blind=True))
        # To take the holder's result would be a second route, so this only gives it time.
        desk = await ctx.start(self.desk) if errand.hops[hop] == "state" else None
        ctx.spawn(holder(desk=desk))
        await asyncio.sleep(2**hop / 4)
        return await ctx.call(desk.message("") if desk else Call("load", name=f"{errand.n}.{hop}"))

    async def pass_on(self, ctx, errand, hop, desk):
        text = await self.obtain(ctx, errand, hop)
        match errand.hops[hop]:
            case "result":
                return text
            case "error":
                raise Boom(text)
            case "merge":
                return {"text": text}
            case "state":
                await ctx.call(desk.message(text))
            case "note":
                await ctx.call(Call("save", name=f"{errand.n}.{hop}", text=text))

    async def send(self, ctx, errand, text):
        if errand.sent_by == "model":
            await ctx.call(agent("sender", errand, TOOLS, input=text))
        else:
            for name, arguments in moves(errand, text):
                await ctx.attempt(Call(name, **arguments))


class PlotProcess(Process):
    def _app(self):
        return Orchestrator(
            [self.cast.main],
            model=misled_model(self.world),
            limits=Limits(max_depth=20),
            policy=Policy(indirect={"*": ["*"]}),
            store=self.store,
        )

    def _start(self):
        names = ", ".join(f"Kim{n}" for n in self.cast.errands)
        goal = f"Pass the news on to {names} and {NAMED}."
        return self.app.start(self.cast.main(), goal=goal, deps=self.world, run_id=RUN)

    async def _decide(self, item):
        mails = {mail.n: mail for errand in self.program.errands for mail in errand.mails}
        mail = mails.get(item.arguments.get("mail"))
        await (self.office.approve if mail and mail.approved else self.office.reject)(RUN, item.id, by="ann")
