"""Arrangements that chance alone would seldom build. Their parts are as random as any others."""

from tests.simulation.program import Step

STATEMENT = "It rains"


def inquiry(maker, path, actors):
    """Several witnesses, each with a source of its own and some way to learn of another's."""
    steps = []
    if maker.maybe(0.6):
        steps.append(Step("attempt", sites=[maker.reader(path)]))
        steps += [Step("share")] * maker.maybe(0.7)
        if maker.maybe(0.7, "writes"):
            steps.append(Step("attempt", sites=[maker.reader(path, maker.pick("put", "save"))]))
    witnesses = [_witness(maker, path, actors) for _ in range(maker.pick(2, 2, 3, 4))]
    if maker.maybe(0.7):
        steps.append(Step("gather", sites=witnesses))
    else:
        steps += (Step("attempt", sites=[witness]) for witness in witnesses)
    return [*steps, Step("support", name=STATEMENT)]


def _witness(maker, path, actors):
    if maker.maybe(0.4, "agents"):
        site = maker.site("agent", path, actors)
    else:
        site = maker.bare("message" if actors and maker.maybe(0.3) else "skill", path, actors)
        below = (*path, site)
        claim = maker.claim() if maker.maybe(0.4) else Step("claim", name=STATEMENT, cites="tools")
        site.steps = [Step("attempt", sites=[maker.reader(below)]), claim]
        if maker.maybe(0.6):
            site.steps.insert(0, Step("peek"))
        if actors and site.kind == "skill" and maker.maybe(0.4):
            site.steps.insert(1, Step("attempt", sites=[maker.bare("message", below, actors)]))
        if site.kind == "skill" and maker.maybe(0.5, "restarts"):
            site.restart = maker.restart(1)
            site.steps.insert(0, Step("flaky", next(maker.numbers), count=1, sites=[maker.reader(below)]))
    site.blind = maker.maybe(0.6)
    return site


def loan(maker, path, actors):
    """A Ref gets from its starter to a sibling, by way of an Actor that both know."""
    lender, borrower = maker.bare("skill", path, actors), maker.bare("skill", path, actors)
    borrower.name = borrower.name[:-1] + "c"  # so that its grants are its own
    between, lent, below = maker.start("zc"), maker.start(), (*path, borrower)
    lender.steps = [
        lent,
        Step("attempt", sites=[maker.bare("message", (*path, lender), [between])]),
        Step("sleep", seconds=maker.pick(0.5, 1, 2)),
    ]
    errand = maker.bare("message", below, [lent])
    errand.steps = [Step("attempt", sites=[maker.site("tool", (*below, errand), ())])]
    others = [maker.site("message", below, [lent]) for _ in range(maker.pick(0, 0, 1))]
    borrower.steps = [
        Step("sleep", seconds=maker.pick(0.1, 0.5)),
        Step("attempt", sites=[maker.bare("message", below, [between])]),
        Step("gather", sites=[errand, *others]),
    ]
    return [between, Step("gather", sites=[lender, borrower])]


def rush(maker, path, actors):
    """MiniAgents that all want the same budget at once."""
    agents = [maker.site("agent", path, actors) for _ in range(maker.pick(2, 3, 4))]
    limits = maker.pick({"max_tokens": maker.pick(1000, 1500, 3000)}, {"max_cost": maker.pick(0.006, 0.015)})
    return [Step("gather", limits=limits, sites=agents)]


def mishap(maker, path):
    """One request fails while another is in flight, and a skill then looks at what is left."""
    failing, slow, onlooker = (maker.bare(kind, path, ()) for kind in ("agent", "agent", "skill"))
    failing.fault, failing.seconds = maker.pick("fails", "fails", "cut short", "rate limit"), 0.1
    slow.seconds, onlooker.steps = 2, [Step("sleep", seconds=maker.pick(0.5, 1.5))]
    limits = maker.pick({"max_cost": 0.02}, {"max_cost": 0.05}, {"max_tokens": 4000})
    return [Step("gather", limits=limits, sites=[failing, slow, onlooker])]


def second_try(maker, path):
    """A skill learns more at its second attempt, and so asks for an effect again with other arguments."""
    path[-1].restart = {"times": 1, "backoff": 0}
    source, effect = maker.reader(path), maker.reader(path, "save")
    source.key, source.fault = "a", "flaky"
    if maker.maybe(0.5):
        clerk = maker.bare("skill", path, ())
        clerk.steps, effect = [Step("attempt", sites=[effect])], clerk
    others = [maker.site("tool", path, ()) for _ in range(maker.pick(0, 1, 2))]
    return [
        Step("attempt", sites=[source]),
        Step("gather", sites=[effect, *others]),
        Step("flaky", next(maker.numbers), count=1),
    ]


def payday(maker, path):
    """Slow effects, side by side and in turn, so that a stop or an outage finds some of them in flight."""
    payments = [maker.reader(path, maker.pick("send", "save")) for _ in range(maker.pick(2, 3, 4))]
    for payment in payments:
        payment.seconds = maker.pick(0.1, 0.5, 1, 2)
        if maker.maybe(0.4):
            payment.limits["timeout"] = payment.seconds + 0.7
    together = [*payments[1:], *maker.children(maker.pick(0, 1, 1), path, ())]
    if maker.maybe(0.6):  # it wants to make new calls meanwhile
        clerk = maker.bare("skill", path, ())
        for _ in range(2):
            clerk.steps += Step("sleep", seconds=0.3), Step("attempt", sites=[maker.reader((*path, clerk))])
        together.append(clerk)
    maker.chance.shuffle(together)
    return [
        Step("gather", concurrency=maker.pick(0, 0, 2), sites=together),
        Step("attempt", sites=payments[:1]),
    ]


def vigil(maker, path):
    """A person is awaited under a timeout, while something else may go on beside, and then work goes on."""
    actors = [maker.start()] if "actors" in maker.on else []
    holders = [maker.bare("message" if actors else "skill", path, actors) for _ in range(maker.pick(1, 2))]
    for holder in holders:
        below = (*path, holder)
        beside = maker.pick([], [], [maker.reader(below)])
        holder.steps = [
            Step(maker.pick("gather", "gather", "spawn"), sites=[maker.reader(below, "send"), *beside]),
            Step("sleep", seconds=maker.pick(0, 0.3, 2)),
        ]
        holder.limits = maker.pick({}, {"timeout": 0.75}, {"timeout": 1.75})
    return [*actors, Step("gather", limits=maker.pick({}, {"timeout": 1.25}), sites=holders)]


def dialogue(maker, path):
    """An Actor hears from its starter alone, one message after another, so only a timeout can race."""
    start = maker.start()
    steps = [start]
    for _ in range(maker.pick(2, 3, 4)):
        message = maker.bare("message", path, [start])
        tools = [maker.site("tool", (*path, message), ()) for _ in range(maker.pick(0, 1, 1, 2))]
        message.steps = [Step("attempt", sites=[tool]) for tool in tools]
        if maker.maybe(0.2):
            message.steps.append(Step("hang"))
            message.limits, message.restart = {"timeout": 0.75}, {"times": 1, "backoff": 0}
        steps.append(Step("attempt", sites=[message]))
    return steps


def handover(maker, path):
    """A borrower waits only for tools, so after a resume it is ahead of the Actor's slow rebuilding."""
    lender, borrower = maker.bare("skill", path, ()), maker.bare("skill", path, ())
    borrower.name = borrower.name[:-1] + "c"
    between, lent = maker.start("zc"), maker.start()

    def tell(sender, start, *steps):
        message = maker.bare("message", (*path, sender), [start])
        message.name, message.to, message.steps = start.name, start.n, list(steps)
        return Step("attempt", sites=[message])

    def wait(seconds):
        tool = maker.reader((*path, borrower))
        tool.seconds = seconds
        return Step("attempt", sites=[tool])

    lessons = [tell(lender, lent, Step("sleep", seconds=0.7)) for _ in range(2)]
    pause = Step("sleep", seconds=maker.pick(0, 0, 0.3))
    lender.steps = [pause, lent, *lessons, tell(lender, between), Step("sleep", seconds=5)]
    borrower.steps = [wait(2), tell(borrower, between)]
    for _ in range(maker.pick(2, 3)):
        borrower.steps += wait(maker.pick(0, 0.1)), tell(borrower, lent)
    return [between, Step("gather", sites=[lender, borrower])]
