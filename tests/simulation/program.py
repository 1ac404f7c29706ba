"""A program as plain data. A field that has its default does nothing, which shrinking relies on."""

from dataclasses import MISSING, dataclass, field, fields, is_dataclass

EFFECTS = ("send", "save")
WRITERS = ("put", "save")
TOOLS = ("read", "look", "put", *EFFECTS)


@dataclass
class Site:
    """One place at which a call is made. Its number travels in the call's arguments."""

    n: int
    kind: str  # skill, tool, agent, message or question
    name: str
    to: int = 0  # of a message: the number of the step that starts its Actor
    key: str = ""  # the document that a tool reads or writes
    seconds: float = 0  # how long a tool or a model takes
    fault: str = ""  # of a tool or a model
    rejected: bool = False  # by the person, if asked
    misspelt: bool = False  # it has an argument too many
    limits: dict = field(default_factory=dict)
    restart: dict = field(default_factory=dict)
    constrains: bool = False
    presumes: str = ""
    blind: bool = False
    handed: bool = False  # it gets its caller's results and claims as an argument
    uses: list = field(default_factory=list)
    wide: list = field(default_factory=list)  # those of `uses` that are `with_tools`
    judges: str = ""
    verdict: str = "for"  # or against, unknown, invented
    max_turns: int = 20
    cap: int = 200
    steps: list = field(default_factory=list)  # for an agent, one for each turn
    cleanup: list = field(default_factory=list)  # in a `finally`


@dataclass
class Step:
    op: str
    n: int = 0
    name: str = ""  # an Actor or a statement
    seconds: float = 0
    count: int = 0  # results to take, failures to have, or support to require
    concurrency: int = 0
    fail_fast: bool = False
    limits: dict = field(default_factory=dict)
    cites: str = "all"  # or tools, nothing
    hypothesis: bool = False
    against: bool = False
    given: str = ""
    twice: bool = False  # each tool is called twice with the same arguments
    sites: list = field(default_factory=list)


@dataclass
class Definition:
    """A skill or, if its name starts with z, an Actor. `wide` holds only names that sort after its own."""

    name: str
    uses: list = field(default_factory=list)
    wide: list = field(default_factory=list)
    limits: dict = field(default_factory=dict)
    restart: dict = field(default_factory=dict)


@dataclass
class Crash:
    moment: int  # among those that one process notes down
    power: bool = False  # what was not synced is lost too


@dataclass
class Stop:
    """A graceful stop, as on SIGTERM."""

    moment: int  # among those of the whole run
    drain: float = 20
    leaves: bool = False  # the run's block is left at once, as when the task that awaits it is cancelled


@dataclass
class Outage:
    moment: int  # among those of the whole run
    seconds: float
    lands: bool = False  # a write that is reported as failed is kept all the same
    silent: bool = False  # a write hangs before it fails


@dataclass
class Program:
    schedule: int
    root: Site
    definitions: list = field(default_factory=list)
    limits: dict = field(default_factory=dict)
    indirect: dict = field(default_factory=dict)
    deny: list = field(default_factory=list)
    approve: list = field(default_factory=list)
    store: bool = False
    store_seconds: float = 0
    suspends: bool = False  # otherwise the person decides while the run is live
    person_seconds: float = 0
    person_elsewhere: bool = False  # in another process
    crashes: list = field(default_factory=list)
    cancel_at: int = 0
    cancel_by: str = "run"  # or store, leaving
    counts_tokens: bool = False
    bytes_per_token: int = 1
    stops: list = field(default_factory=list)
    outages: list = field(default_factory=list)
    edits: bool = False  # each process gives its MiniAgents other instructions


def walk(site):
    yield site
    for step in (*site.steps, *site.cleanup):
        for child in step.sites:
            yield from walk(child)


def default_of(spec):
    return spec.default if spec.default_factory is MISSING else spec.default_factory()


def show(thing, indent=""):
    """Python source for it, without the defaults."""
    inner = indent + "  "
    if is_dataclass(thing):
        values = ((spec, getattr(thing, spec.name)) for spec in fields(thing))
        parts = [
            ("" if default_of(spec) is MISSING else f"{spec.name}=") + show(value, inner)
            for spec, value in values
            if value != default_of(spec)
        ]
        opening, closing = f"{type(thing).__name__}(", ")"
    elif isinstance(thing, list):
        parts, opening, closing = [show(each, inner) for each in thing], "[", "]"
    else:
        return repr(thing)
    if len(line := ", ".join(parts)) + len(indent) < 100 and "\n" not in line:
        return opening + line + closing
    if "\n" not in (head := ", ".join(parts[:-1])) and len(head) < 90 and is_dataclass(thing):
        last = parts[-1].replace("\n  ", "\n")
        return f"{opening}{head}{', ' * bool(head)}{last}{closing}"
    return opening + "".join(f"\n{inner}{part}," for part in parts) + f"\n{indent}{closing}"
