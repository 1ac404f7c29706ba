"""Facts and claims. Only the runtime makes them, so every one that exists is genuine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, NamedTuple, NoReturn

from msgspec import Struct

from actors.evidence.exposure import Exposure
from actors.evidence.text_matching import statement_key
from actors.values.copying import Portable
from actors.values.file import File
from actors.values.ids import CallId, Path, dotted
from actors.values.keywords import ChecksKeywords


class Kind(StrEnum):
    """What sort of statement a claim is. Only tools give a `FACT`, and only `ctx.decide` a `DECISION`."""

    FACT = "FACT"
    INFERENCE = "INFERENCE"
    HYPOTHESIS = "HYPOTHESIS"
    RECOMMENDATION = "RECOMMENDATION"
    DECISION = "DECISION"


class Goals(NamedTuple):
    root: str
    caller: str
    local: str


class Verdict(Struct, frozen=True, metaclass=ChecksKeywords):
    """Whether the sources are for or against the statement, or do not say.

    `quote` is the passage that decides it, word for word, and `source` is where it stands.
    """

    stance: Literal["for", "against", "unknown"]
    quote: str = ""
    reason: str = ""
    source: str | None = None


@dataclass(frozen=True)
class Citation:
    """A reference: `quote` is a passage, word for word, and `source` names the FACT in which it stands."""

    source: str
    quote: str


class Claim(Portable):
    """A statement with its provenance. It is immutable, and keeps its kind wherever it is passed.

    Attributes:
        statement: What it says. For a fact, that is the tool's result: its first 4,000 characters, unless a
            model has read it all. `document` has the whole text, and JSON leaves a fact's text out.
        supports: False if it speaks against the statement.
        author: The path of the call that made it.
        goals: The root's goal, the caller's and that call's own.
        source: A fact's source, under the first name that the run met for it.
        depends_on: The facts and claims that it cites.
        model: A judge's model.
        quote: A judge's quotation.
    """

    statement: str
    kind: Kind
    supports: bool = True
    author: Path
    call: CallId
    run_id: str
    number: int  # among the claims of that call
    goals: Goals
    source: str | None = None  # set only for what a tool returned
    depends_on: tuple[Claim, ...] = ()
    model: str | None = None
    quote: str | None = None

    # What the count of support rests on.
    key: str | None = None  # None for what a tool returned, which asserts nothing
    exposure: Exposure | None
    presumed: tuple[tuple[str, Path], ...] = ()  # the statements that it was made to argue, and who said so
    circular: Path | None = None  # the ancestor that had asserted it first
    blind: Path | None = None  # the nearest call above it that was started blind
    flaw: str | None = None  # why it may rest on no fact
    tool: Path | None = None
    content: bytes | None = None  # the digest of all that the tool returned
    identifies: bool = False  # whether the content is long enough that an equal digest means one source
    asked: str = ""  # the tool's arguments, which a quotation must not merely echo
    text: str = ""  # the `document`, unless the statement is all of it
    surroundings: str = ""  # a search's lines amid their neighbours, only ever used to find copies
    files: tuple[File, ...] = ()  # those in what the tool returned, which its text only names
    private: bool = (
        False  # a tool that names no source gave it to Python code, so it may be a key or a record
    )

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("Make a claim with ctx.claim(...). Facts come only from tools.")

    @property
    def id(self) -> str:
        """Its identifier within the run: its call's id and its number there, such as `0.2#1`."""
        return f"{dotted(self.call)}#{self.number}"

    @property
    def document(self) -> str:
        """All that a tool returned, as text. For a judge that quoted a file such as a PDF, its text."""
        return self.text or (self.statement if self.key is None else "")

    @property
    def root_sources(self) -> frozenset[str]:
        """The sources of the facts that it rests on, directly or through other claims."""
        return frozenset(c.source for c in grounds([self]) if c.kind is Kind.FACT and c.source is not None)

    def __setattr__(self, *_: object) -> NoReturn:
        raise TypeError("A claim cannot be changed. Make a new one that cites it.")

    __delattr__ = __setattr__

    def __deepcopy__(self, _: object = None) -> Claim:
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        if self.key is None:
            return f"<{self.kind} from {self.source!r}>"
        stance = "for" if self.supports else "against"
        return f"<{self.kind} {stance} {self.statement!r} by {' > '.join(self.author)}>"

    def _plain(self) -> Any:
        return {
            "id": self.id,
            "kind": self.kind,
            # What a tool returned may be a secret that its caller never passed on.
            "statement": None if self.key is None else self.statement,
            "supports": self.supports,
            "author": self.author,
            "goals": self.goals._asdict(),
            "source": self.source,
            "depends_on": [claim.id for claim in self.depends_on],
            "model": self.model,
            "quote": self.quote,
        }

    def _identity(self) -> Any:
        return self.author, self.kind, self.statement, self.supports, self.source


class Answer(str):
    """What a person answered. It is an ordinary string, which `cites` takes as well."""

    fact: Claim


def make_claim(**fields: Any) -> Claim:
    claim = object.__new__(Claim)
    vars(claim).update(fields)
    return claim


def key_of(statement: str) -> str:
    if not isinstance(statement, str) or not statement.strip():
        raise ValueError(f"A statement is a sentence in a string, not {statement!r}.")
    return statement_key(statement)


def place_of(claim: Claim) -> tuple[CallId, int]:
    """A sort key for claims that does not depend on timing."""
    return claim.call, claim.number


def grounds(claims: Iterable[Claim]) -> Iterator[Claim]:
    """These claims and all that they rest on, each once."""
    waiting = list(dict.fromkeys(claims))
    seen = set(waiting)
    while waiting:
        claim = waiting.pop()
        yield claim
        for cited in claim.depends_on:
            if cited not in seen:
                seen.add(cited)
                waiting.append(cited)
