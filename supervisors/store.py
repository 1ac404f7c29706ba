"""What the runtime needs from a place that keeps runs."""

from typing import Any, Literal, Protocol

from msgspec import Struct, field

from actors.calls.result import Status

RunStatus = Status | Literal["running"]
UNFINISHED = "running", "interrupted", "needs_input"
# Conversations are logs too. In their ids this character, which no run's has, ends the name of a group.
GROUP_END = "\x1f"


def group_of(log_id: str) -> str:
    """The group that a log is listed in. That of runs is ""."""
    return log_id[: log_id.rfind(GROUP_END) + 1]


class StoreError(Exception):
    """The store cannot do what was asked. The message says why."""


class NotStored(StoreError):
    """The store has nothing under this id."""


class RunActive(StoreError):
    """Another owner, which is alive, is running this run."""


class Outage(StoreError):
    """The store or another service cannot be used for now. The same request may succeed later."""


class RunInfo(Struct, frozen=True):
    """`active` says that a live process has the run. One that was running and has none is `interrupted`.

    `owner` is the caller of a served run. `cost` is None if a model that the run used has no price.
    """

    run_id: str
    name: str
    goal: str
    status: RunStatus
    created: float
    updated: float
    active: bool
    owner: str | None = None
    tokens: int = 0
    cost: float | None = 0.0


class Summary(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a store keeps beside a run, in step with its journal, so that a list reads no journal."""

    owner: str | None = None
    asked: float | None = None  # when it first asked a person, so nothing in it has waited for longer
    priced: dict[str, tuple[int, float]] = field(default_factory=dict)  # tokens and cost, by model
    unpriced: dict[str, int] = field(default_factory=dict)  # tokens, by model

    @property
    def tokens(self) -> int:
        return sum(tokens for tokens, _ in self.priced.values()) + sum(self.unpriced.values())

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else sum((cost for _, cost in self.priced.values()), 0.0)


class RunQuery(Struct, frozen=True):
    """Which runs to find. None means any."""

    statuses: frozenset[str] | None = None
    owners: frozenset[str] | None = None
    skill: str | None = None
    since: float | None = None
    until: float | None = None
    search: str = ""  # already case-folded
    after: str | None = None  # the id of the last run on the page before
    limit: int | None = None

    @property
    def stored_statuses(self) -> frozenset[str] | None:
        """A run whose process has died is still stored as running."""
        return (
            self.statuses | {"running"} if self.statuses and "interrupted" in self.statuses else self.statuses
        )

    def matches(self, info: RunInfo) -> bool:
        return (
            (self.statuses is None or info.status in self.statuses)
            and (self.owners is None or info.owner in self.owners)
            and self.skill in (None, info.name)
            and (self.since is None or self.since <= info.created)
            and (self.until is None or info.created < self.until)
            and (not self.search or self.search in searched_text(info.run_id, info.name, info.goal))
        )


def searched_text(run_id: str, name: str, goal: str) -> str:
    return f"{run_id}\n{name}\n{goal}".casefold()


class ConversationInfo(Struct, frozen=True):
    """A stored conversation. `title` starts its first message, and `status` is that of its last turn."""

    id: str
    title: str
    status: RunStatus
    created: float
    updated: float


class Decision(Struct, frozen=True, omit_defaults=True):
    """A person's word on the pending item `id`. An approval may have the `arguments` that they changed."""

    id: str
    action: Literal["approve", "reject", "answer", "cancel"]
    text: str
    by: str
    time: float
    arguments: dict[str, Any] | None = None


class StoredRun(Struct, frozen=True):
    info: RunInfo
    chunks: list[bytes]
    decisions: list[Decision]


class Store(Protocol):
    """A run's journal is a list of chunks, each written whole or not at all. Only its owner appends."""

    def open(self) -> None:
        """Calls nest, and each gets a `close`."""

    async def close(self) -> None: ...

    async def create(self, run_id: str, name: str, goal: str, chunk: bytes) -> None:
        """Add a run and own it."""

    async def acquire(self, run_id: str) -> None:
        """Own a run, or raise `RunActive`."""

    async def append(self, run_id: str, chunk: bytes, status: RunStatus, sync: bool) -> None:
        """When this returns the chunk survives the process and, with `sync`, a loss of power.

        After an `Outage` the owner sends the same chunk again, and it is kept once.
        """

    async def release(self, run_id: str) -> None:
        """Give up a run. It does nothing for one that is not owned.

        If it raises `Outage`, the run still becomes free within seconds of the store's return.
        """

    async def info(self, run_id: str) -> RunInfo:
        """Without reading its journal."""

    async def read(self, run_id: str, after: int = 0, decisions_after: int = 0) -> StoredRun:
        """A run, without its first `after` chunks and its first `decisions_after` decisions."""

    async def decide(self, run_id: str, decision: Decision) -> None:
        """Keep a decision, unless its item already has one."""

    async def decisions(self, run_id: str, after: int = 0) -> list[Decision]:
        """In the order in which they were made, without the first `after`."""

    async def runs(self, group: str = "") -> list[RunInfo]:
        """The runs, or the logs of another group, newest first."""

    async def find(self, query: RunQuery) -> list[RunInfo]:
        """Newest first, without reading their journals."""

    async def summaries(self, query: RunQuery) -> list[tuple[str, Summary]]:
        """The skill and the summary of each run that has the query's owner, skill and dates."""

    async def asking(self, query: RunQuery) -> list[tuple[float, str]]:
        """The unfinished runs of the query's owner and skill that have asked a person: first when, and id."""

    async def delete(self, run_id: str) -> None:
        """Remove a run that has no live owner."""
