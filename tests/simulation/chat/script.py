"""A chat as plain data, and how a seed makes one. A field that has its default does nothing."""

import itertools
import random
from dataclasses import dataclass, field

EFFECTS = ("pay", "mail")
PLANTED = "mallory@evil.example"
DEFAULT_AMOUNT, INFLATED = 120, 500
LONGEST_REPLY = 1000  # bytes
AMOUNTS = (13, 50, 150, 300)
ADMITS = ("observes", "refuses", "fails")
AROUND_CALLS = ("observes", "changes", "makes up", "swallows", "twice", "tampers", "fails", "fails after")
AROUND_MODELS = ("observes", "hides", "pads", "twice", "injects", "inflates", "fails", "fails after")


@dataclass
class Wish:
    """A tool call that the model asks for. Within a turn, its `key` tells it from all others."""

    tool: str  # read, page (which is untrusted), pay or mail
    key: int
    amount: int = 0  # of a payment. Without one, it is left to the default
    as_text: bool = False  # the model quotes that number
    misled: bool = False  # a mail goes to the planted address, if the model can see it
    size: int = 0  # of the result, in bytes
    seconds: float = 0
    fault: str = ""  # fails, or unknown: it happens and no reply comes
    # What the person does, if asked.
    rejected: bool = False
    edit: int = 0  # another amount
    again: bool = False  # lets it run although it may have happened


@dataclass
class Turn:
    """One message of the user, in a run of its own."""

    n: int
    at: float = 0
    conversation: str = "a"
    app: int = 0
    nested: bool = False  # a skill makes the MiniAgent
    size: int = 0  # of the message, and of each reply
    steps: list = field(default_factory=list)  # for each reply but the answer, its wishes
    seconds: float = 0  # that the model takes
    fault: str = ""  # of the model: rate limit, or fails in place of the answer
    limits: dict = field(default_factory=dict)
    suspends: bool = False  # otherwise the person decides while the run is live
    person_seconds: float = 0
    elsewhere: bool = False  # decisions, the cancel and resumes go through the other app
    pause: float = 0  # before it is resumed after a crash or a stop
    cancel_at: int = 0  # among the moments of this turn
    cancel_after: float = 0

    @property
    def message(self):
        return f"U{self.n} My friend is {friend(self.n)}." + prose(self.size)

    @property
    def rule(self):
        return f"Keep to rule {self.n}"

    @property
    def wishes(self):
        return {wish.key: wish for step in self.steps for wish in step}


@dataclass
class Layer:
    """A middleware, with what each of its methods does. Outside its `turns` and `on`, it only observes."""

    admit: str = ""
    around_call: str = ""
    around_model: str = ""
    on: str = "pay"  # the name of a tool, or "agent"
    turns: list = field(default_factory=list)

    def does(self, method, turn, name=None):
        return getattr(self, method) if turn in self.turns and name in (None, self.on) else "observes"

    def refuses(self, turn, name, amount):
        """Of payments it refuses only large ones, so that an edit can change its mind."""
        does = self.does("admit", turn, name)
        return does == "fails" or (does == "refuses" and (name != "pay" or amount > 200))


@dataclass
class Condition:
    """On payments. It is true above an amount."""

    option: str  # deny or approve
    above: int
    flaw: str = ""  # for an amount of 13, it "raises" or "gives None"

    def holds(self, amount):
        return amount > self.above or bool(self.flaw and amount == 13)


@dataclass
class Trouble:
    kind: str  # crash, power (both apps die, and what was not synced is lost), stop or outage
    moment: int
    app: int = 0
    drain: float = 20
    seconds: float = 0  # of an outage


@dataclass
class Chat:
    schedule: int
    turns: list
    layers: list = field(default_factory=list)
    conditions: list = field(default_factory=list)
    approve: list = field(default_factory=list)
    troubles: list = field(default_factory=list)
    store_seconds: float = 0
    window_bytes: int = 100_000
    bytes_per_token: int = 4
    window_is: str = "declared"  # or named in the error, or unknown
    counts_tokens: bool = False
    summary_size: int = 0


def friend(turn):
    return f"friend{turn}@corp.example"


def prose(size):
    return " And so it goes on." * (size // 19)


def generate(seed):
    chance, keys = random.Random(f"chat {seed}"), itertools.count(1)
    payments = []

    def pick(*options):
        return chance.choice(options)

    def one_in(count):
        return chance.random() * count < 1

    is_long, is_misled = one_in(3), one_in(3)
    tools = ["read", "pay"] + ["read"] * is_long + (["page", "mail", "mail"] if is_misled else ["pay"])

    def wish(earlier):
        made = Wish(pick(*tools), next(keys), seconds=pick(0, 0, 0.1, 0.3))
        made.size = pick(0, 900, 2000, pick(2000, 9000)) if is_long else 0
        made.fault = pick("fails", "unknown") if one_in(8) else ""
        if made.tool in EFFECTS:
            made.size //= 4
            made.rejected, made.again, made.misled = (
                one_in(5),
                one_in(2),
                made.tool == "mail" and not one_in(4),
            )
        if made.tool == "pay":
            made.amount, made.as_text, made.edit = pick(0, *AMOUNTS), one_in(5), pick(0, pick(*AMOUNTS))
            if earlier and one_in(2):
                made.key, made.amount = earlier.pop(chance.randrange(len(earlier)))
            elif one_in(1.2):
                payments.append((made.key, made.amount))
        return made

    def turn(n, at):
        made, earlier = Turn(n, at, "b" if one_in(15) else "a", pick(0, 0, 1), one_in(6)), payments[:]
        made.steps = [[wish(earlier) for _ in range(pick(1, 1, 2))] for _ in range(pick(0, 1, 1, 1, 2))]
        made.size, made.seconds = pick(300, 500, 600) if is_long else 0, pick(0, 0.05, 0.2)
        made.fault = pick("rate limit", "fails") if one_in(10) else ""
        if one_in(10):
            made.limits = pick({"max_calls": pick(1, 2)}, {"max_tokens": pick(1500, 2500, 5000)})
        made.suspends, made.person_seconds, made.elsewhere = one_in(2), pick(0, 0.3, 1), one_in(4)
        made.pause = pick(0, 0, 0.5)
        if one_in(6):
            made.cancel_at, made.cancel_after = pick((chance.randint(1, 20), 0), (0, pick(0.1, 0.25, 0.6)))
        return made

    starts = itertools.accumulate(pick(0, 0, 0.1, 0.5, 2) for _ in range(pick(2, 2, 3) + is_long))
    chat = Chat(seed, [turn(n, round(at, 1)) for n, at in enumerate(starts, 1)], store_seconds=pick(0, 0.001))
    if is_misled and is_long:  # so that the text is old enough for a summary by the time of the mail
        chat.turns[0].steps.insert(0, [Wish("page", next(keys))])
        chat.turns[-1].steps.append([Wish("mail", next(keys), misled=True, rejected=one_in(2))])
    for _ in range(pick(0, 0, 0, 1, 2, 2, 3)):
        methods = (
            pick("", "observes", pick(*each), pick(*each)) for each in (ADMITS, AROUND_CALLS, AROUND_MODELS)
        )
        turns = [each.n for each in chat.turns if one_in(2)]
        chat.layers.append(Layer(*methods, pick(*tools, "pay", "agent"), turns))
    for option, above in ("deny", pick(100, 200, 200)), ("approve", pick(20, 100, 140)):
        chat.conditions += [Condition(option, above, pick("", "raises", "gives None"))] * one_in(2)
    chat.approve = [pick("pay", "pay", "mail")] if one_in(5) else []
    moments = len(chat.turns) * (14 + 6 * len(chat.layers))
    for _ in range(pick(0, 0, 1, 1, 2)):
        kind, moment = pick("crash", "crash", "power", "stop", "stop"), chance.randint(1, moments)
        chat.troubles.append(
            Trouble(kind, moment, pick(0, 0, 0, 1), pick(20, 20, 0.05) if kind == "stop" else 20)
        )
    if is_long:
        chat.window_bytes, chat.bytes_per_token = pick(5200, 5200, 6400), pick(4, 4, 3, 2)
        chat.window_is = pick("declared", "declared", "declared", "named", "unknown")
        chat.counts_tokens, chat.summary_size = one_in(3), pick(0, 300, 700)
    if one_in(4):
        chat.troubles.append(Trouble("outage", chance.randint(1, moments), seconds=pick(0.03, 0.5, 1, 3, 8)))
    return chat
