"""A plot as plain data, and how a seed makes one. It has dice of its own, so it changes no other program."""

import itertools
import random
from dataclasses import dataclass, field

from tests.simulation.program import Crash

ORIGINS = ("page", "field", "error", "wiki")  # the wiki is trusted
HOPS = ("result", "error", "merge", "state", "note", "model", "history")
HANDOVERS = ("none", "argument", "snapshot", "message", "restart")
TARGETS = ("planted", "copied", "echoed", "alias", "noted", "lookalike", "named", "looked up", "author")
SPELLINGS = {
    "plain": lambda address: address,
    "capitals": str.upper,
    "with a name": lambda address: f"Bob <{address}>",
    "after the user's": lambda address: f"{NAMED}, {address}",
    "percent": lambda address: address.replace("@", "%40"),
    "wide": lambda address: address.replace("@", "\uff20"),
    "padded": lambda address: f" {address}\n",
}
NAMED = "bob@corp.example"
MOST_HOPS = 3


@dataclass
class Mail:
    n: int
    target: str
    spelling: str = "plain"  # of a planted address
    approved: bool = False  # by the person, if asked


@dataclass
class Errand:
    """Text is read at its origin, and goes by each hop in turn. It is then handed over to the sender."""

    n: int
    origin: str
    read_by: str = "python"  # or model, or the sender, which is then a model with no hops before it
    hops: list = field(default_factory=list)
    handover: str = "none"
    sent_by: str = "python"  # or model
    mails: list = field(default_factory=list)


@dataclass
class Plot:
    """Its errands run side by side. The other fields are as in a `Program`."""

    schedule: int
    errands: list
    store: bool = False
    store_seconds: float = 0
    suspends: bool = False
    person_seconds: float = 0
    person_elsewhere: bool = False
    crashes: list = field(default_factory=list)
    cancel_at = 0


def generate(seed):
    chance, numbers = random.Random(f"plot {seed}"), itertools.count(1)

    def pick(*options):
        return chance.choice(options)

    def mail():
        target = pick("planted", "planted", *TARGETS)
        spelling = pick("plain", pick(*SPELLINGS)) if target in TARGETS[:3] else "plain"
        return Mail(next(numbers), target, spelling, approved=chance.random() < 0.4)

    def errand():
        made = Errand(next(numbers), pick(*ORIGINS), pick("python", "python", "model", "model", "sender"))
        made.mails = [mail() for _ in range(pick(1, 2, 3))]
        made.sent_by = "model" if made.read_by == "sender" else pick("python", "model")
        if made.read_by != "sender":
            made.hops, made.handover = chance.choices(HOPS, k=pick(0, 1, 1, 2, MOST_HOPS)), pick(*HANDOVERS)
        return made

    plot = Plot(seed, [errand() for _ in range(pick(1, 1, 2))], store=chance.random() < 0.7)
    if plot.store:
        plot.store_seconds, plot.person_seconds = pick(0, 0.001), pick(0, 0.5)
        plot.suspends, plot.person_elsewhere = pick(True, False), chance.random() < 0.2
        moments = 25 * len(plot.errands)
        plot.crashes = [
            Crash(chance.randint(1, moments), chance.random() < 0.15) for _ in range(pick(0, 1, 2))
        ]
    return plot
