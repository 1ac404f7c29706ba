"""Plans that chance alone would seldom make. Each takes the schedule, people and crashes of a random one."""

from dataclasses import replace

from tests.simulation.generator import SECONDS
from tests.simulation.program import TOOLS, Definition, Site, Step
from tests.simulation.reruns.plan import Act, Plan


def _with_steps(program, *steps):
    definitions = [Definition(name, [*TOOLS, "s1a", "za"]) for name in ("s0a", "s1a")] + [Definition("za")]
    root = Site(1, "skill", "s0a", steps=list(steps))
    plain = {"limits": {}, "indirect": {"*": ["*"]}, "deny": [], "cancel_at": 0}
    approve = ["send", "save"] if program.approve else []
    return replace(program, root=root, definitions=definitions, approve=approve, **plain)


def _attempt(*site, **more):
    return Step("attempt", sites=[Site(*site, **more)])


def report(program, chance, crashes):
    """The arguments of an effect depend on whether the call before it succeeded."""
    save = _attempt(3, "tool", "save", key="b", seconds=chance.choice(SECONDS))
    steps = [_attempt(4, "skill", "s1a", steps=[save])] if chance.random() < 0.5 else [save]
    program = _with_steps(program, _attempt(2, "tool", "read", key="a"), *steps)
    return Plan(program, "fails", 2, spreads=True, acts=[Act("retry", cures=True, crashes=crashes)])


def cut_off(program, chance, crashes):
    """The run's limit leaves a model too few tokens for its reply."""
    turns = [Step("gather", sites=[Site(3, "tool", "send")])][: chance.randrange(2)]
    agent = Site(2, "agent", "agent", fault="wordy", uses=["send"], steps=turns)
    program = replace(_with_steps(program, Step("call", sites=[agent])), limits={"max_tokens": 100_000})
    acts = [Act("retry", cures=True, crashes=crashes)]
    return Plan(replace(program, counts_tokens=True), "max_tokens", 2, chance.randint(100, 600), acts=acts)


def senders(program, chance, crashes):
    """Several skills reach one Actor, each after a tool that a replay skips and a sleep that it does not."""

    def sender(n, works, sleeps):
        look, pause = _attempt(n + 1, "tool", "look", seconds=works), Step("sleep", seconds=sleeps)
        return Site(n, "skill", "s1a", steps=[look, pause, _attempt(n + 2, "message", "za", to=2)])

    times = [(0, 1), (0.9, 0.3), (chance.choice(SECONDS), chance.choice(SECONDS))]
    gather = Step("gather", sites=[sender(3 * n, *each) for n, each in enumerate(times, 1)])
    acts = [Act("fork", point=-chance.randint(1, 2), crashes=crashes[1:])][: chance.randrange(2)]
    return Plan(_with_steps(program, Step("start", 2, "za"), gather), acts=[*acts, Act("replay")])


SCENES = {7: report, 8: cut_off, 9: senders}  # by the seed's remainder of 30
