"""Skills and Actors that carry out a site's steps, and note down what they do and see."""

import asyncio
from contextlib import suppress

from orchestrator import Actor, Call, Kind, Limits, MiniAgent, Restart, skill
from tests.simulation.generator import FOREVER
from tests.simulation.tools import arguments_of, marked, marks
from tests.simulation.world import Boom


class Stray(asyncio.CancelledError):
    """A cancellation that nobody asked for."""


def limits_of(holder):
    return Limits(**holder.limits) if holder.limits else None


def restart_of(holder):
    return Restart(**holder.restart) if holder.restart else None


def sources_in(result):
    if result.status != "ok":
        return marks(result.error.message)
    return marks(result.value["saw"] if isinstance(result.value, dict) else str(result.value))


class Cast:
    """A program's skills and Actors."""

    def __init__(self, world):
        self.world, self.named = world, {}
        self.starting = set()  # the Actors that `ctx.start` is busy with, to which messages are only replayed
        for definition in sorted(world.program.definitions, key=lambda each: each.name, reverse=True):
            define = skill(
                name=definition.name,
                uses=self.uses(definition),
                limits=limits_of(definition),
                restart=restart_of(definition),
            )
            self.named[definition.name] = define(
                self._actor() if definition.name[0] == "z" else self._skill()
            )

    def uses(self, holder):
        return [self.named[name].with_tools if name in holder.wide else name for name in holder.uses]

    def _skill(cast):
        async def body(ctx, site: int, told: str, refs=None, handed=()):
            return await Body(cast, ctx, site, marks(told), dict(refs or {}), handed).run()

        return body

    def _actor(cast):
        class Keeper(Actor):
            def __init__(self, number, told):
                self.number, self.sources, self.refs, self.handled = number, marks(told), {}, []

            async def receive(self, ctx, message):
                self.sources |= marks(message["told"])
                self.refs |= message["refs"]
                before = list(self.handled)
                self.handled.append(message["site"])
                body = Body(cast, ctx, message["site"], self.sources, self.refs, message["handed"])
                body.replay = self.number in cast.starting
                return await body.run(actor=self, before=before) | {"before": before}

        return Keeper

    def call(self, site, sources=(), refs=None, handed=()):
        sources, refs = () if site.blind else sources, refs or {}
        handed = list(handed) if site.handed else []
        if site.kind == "agent":
            call = MiniAgent(
                f"g{site.n}",
                self.uses(site),
                input=[marked(sources), *handed],
                instructions=self.world.instructions,
                name=site.name,
                judges=site.judges or None,
                max_turns=site.max_turns,
                settings={"max_tokens": site.cap},
                can_spawn=any(child.kind == "agent" for step in site.steps for child in step.sites),
            )
        elif site.kind == "message":
            message = {"site": site.n, "told": marked(sources), "refs": dict(refs), "handed": handed}
            call = refs[str(site.to)].message(message)
        else:
            more = {"refs": dict(refs), "handed": handed} if site.kind == "skill" else {}
            call = Call(site.name, **arguments_of(site, sources), **more)
        return call.options(
            limits=limits_of(site),
            restart=restart_of(site),
            constraints=[f"rule {site.n}"] if site.constrains else (),
            presumes=site.presumes or (),
            blind=site.blind,
        )


class Body:
    replay = False

    def __init__(self, cast, ctx, n, sources, refs, handed):
        self.cast, self.world, self.ctx, self.site = cast, cast.world, ctx, cast.world.sites[n]
        self.sources, self.refs = sources, refs
        self.held = list(handed)  # results and claims
        self.from_tools, self.handles, self.got = [], [], []
        self.above = self.asserted = self.world.asserted.get(n, frozenset())
        for each in handed:
            self.sources |= sources_in(each) if hasattr(each, "status") else set()

    def note(self, what, **fields):
        return self.world.note(what, replay=self.replay, **fields)

    async def run(self, **fields):
        ctx, failed = self.ctx, True
        self.note(
            "enter",
            site=self.site.n,
            constraints=ctx.constraints,
            path=ctx.path,
            goal=ctx.root_goal,
            **fields,
        )
        try:
            try:
                await self.follow(self.site.steps)
            finally:
                await self.follow(self.site.cleanup)
            self.note("remaining", left=ctx.remaining)
            failed = False
            return {"saw": marked(self.sources), "got": self.got, "refs": dict(self.refs)}
        finally:
            self.world.seen[self.note("leave", failed=failed, site=self.site.n).span] |= self.sources

    async def follow(self, steps):
        for step in steps:
            self.note("step", op=step.op, sites=[site.n for site in step.sites])
            if any(site.kind == "message" and str(site.to) not in self.refs for site in step.sites):
                self.note("no ref")
                continue
            try:
                await getattr(self, "do_" + step.op.replace(" ", "_"))(step)
            except asyncio.CancelledError as error:
                if not isinstance(error, Stray):
                    self.note("stopped")
                raise

    def calls(self, step):
        calls = []
        for site in step.sites:
            if not self.replay:
                self.world.asserted[site.n] = self.asserted
            for _ in range(2 if step.twice and site.kind == "tool" else 1):
                calls.append(self.cast.call(site, self.sources, self.refs, self.held))
        return calls

    def take(self, result):
        self.sources |= sources_in(result)
        self.held.append(result)
        if result.status != "ok":
            self.got.append([result.path[-1], result.status, result.error.rule])
        elif isinstance(result.value, dict):
            self.refs |= result.value["refs"]
            self.got.append([result.path[-1], result.value["got"]])
        else:
            self.got.append([result.path[-1], "ok"])
        if "site" in result.call.kwargs and "refs" not in result.call.kwargs and result.status == "ok":
            self.from_tools.append(result)
        return result

    async def do_attempt(self, step):
        for call in self.calls(step):
            self.take(await self.ctx.attempt(call))

    async def do_call(self, step):
        for call in self.calls(step):
            value = await self.ctx.call(call)
            self.sources |= marks(value["saw"] if isinstance(value, dict) else str(value))
            self.got.append([call.name, value["got"] if isinstance(value, dict) else "ok"])

    async def do_spawn(self, step):
        self.handles += map(self.ctx.spawn, self.calls(step))

    async def do_join(self, step):
        while self.handles:
            self.take(await self.handles.pop().result())

    async def do_cancel(self, step):
        handles = list(map(self.ctx.spawn, self.calls(step)))
        await self.do_sleep(step)
        for handle in handles:
            handle.cancel()
        self.note("cancel", sites=[site.n for site in step.sites])

    async def do_give_up(self, step):
        with suppress(TimeoutError):
            async with asyncio.timeout(step.seconds):
                await self.do_attempt(step)

    async def do_gather(self, step):
        calls, concurrency = self.calls(step), step.concurrency or None
        for result in await self.ctx.gather(calls, concurrency, limits_of(step), step.fail_fast):
            self.take(result)

    async def do_as_completed(self, step):
        async with self.ctx.as_completed(self.calls(step), step.concurrency or None) as results:
            taken = 0
            async for result in results:
                self.take(result)
                if (taken := taken + 1) == step.count:
                    break
            self.note("cancel", sites=[site.n for site in step.sites])

    async def do_ask(self, step):
        for site in step.sites:
            self.sources |= marks(await self.ctx.ask_user(f"g{site.n}"))

    async def do_start(self, step):
        starting = self.cast.starting
        starting.add(step.n)
        try:
            ref = await self.ctx.start(self.cast.named[step.name], step.n, marked(self.sources))
        finally:
            starting.discard(step.n)
        self.refs[str(step.n)] = ref
        self.note("started", name=step.name, number=step.n)

    async def do_sleep(self, step):
        await self.world.work(step.seconds, replay=self.replay)

    async def do_hang(self, step):
        await self.world.work(FOREVER, replay=self.replay)

    async def do_swallow(self, step):
        await self.world.work(step.seconds, swallows=True, replay=self.replay)

    async def do_fail(self, step):
        raise Boom(marked(self.sources))

    async def do_flaky(self, step):
        if self.world.first_times(step.n, step.count):
            await self.do_attempt(step)  # which later attempts leave out
            raise Boom(marked(self.sources))

    async def do_stray(self, step):
        raise Stray

    async def do_share(self, step):
        self.ctx.share(**{f"of{self.site.n}": marked(self.sources)})

    async def do_peek(self, step):
        self.sources |= marks("".join(self.ctx.shared.values()))

    async def do_claim(self, step):
        cites = {"all": self.held, "tools": self.from_tools, "nothing": []}[step.cites]
        kind = Kind.HYPOTHESIS if step.hypothesis else Kind.INFERENCE
        claim = self.ctx.claim(step.name.upper(), kind, cites, not step.against)
        read = (each.value for each in self.from_tools if cites)
        facts = {source for text in read if text.startswith("evidence") for source in marks(text)}
        relayed = step.cites == "all" and len(cites) > len(self.from_tools)
        self.claimed(claim, step, facts, relayed)

    def claimed(self, claim, step, facts, relayed):
        note = self.note(
            "claim",
            site=self.site.n,
            statement=step.name,
            supports=not step.against,
            hypothesis=step.hypothesis,
            sources=set(self.sources),
            facts=facts,
            relayed=relayed,
            asserted=self.above,
        )
        note.earlier = set() if self.replay else set(self.world.seen[note.span])
        if not self.world.silent:
            self.world.claims[claim.id] = note
        self.held.append(claim)
        if claim.supports and claim.kind is not Kind.HYPOTHESIS:
            self.asserted |= {step.name}

    async def do_support(self, step):
        support = self.ctx.support(step.name, given=step.given or ())
        ids = (each.id.partition("#")[0] if each.model else each.id for each in support.grounds)
        counted = [self.world.claims.get(each) for each in ids]
        self.note("support", statement=step.name, given=step.given, support=support, counted=counted)
        self.got.append(["support", f"{support.independent} against {support.opposed}"])
        return support

    async def do_decide(self, step):
        note = self.note("decide", support=await self.do_support(step), require=step.count or 1, made=False)
        decision = self.ctx.decide(step.name, note.require, given=step.given or ())
        note.made = True
        self.claimed(decision, step, set(), True)
