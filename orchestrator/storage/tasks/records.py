"""What a task store keeps, its limits and its refusals. Every `bytes` field is opaque to it."""

from typing import Literal, get_args

from msgspec import Struct

from actors.values.keywords import ChecksKeywords

State = Literal[
    "submitted", "working", "input-required", "auth-required", "completed", "failed", "canceled", "rejected"
]
Unfinished = Literal["running", "waiting"]
RUNNING: tuple[State, ...] = "submitted", "working"
TERMINAL: tuple[State, ...] = "completed", "failed", "canceled", "rejected"

END_OF_TIME = 10**18  # microseconds; past the year 9999
MAX_OWNER = 16_384  # characters
MAX_ID = 1024  # characters of a task, context, message or configuration id
MAX_PAGE = 100
MAX_PAGE_BYTES = 4 * 2**20  # a page of large tasks is cut short, though never to none
MAX_SHARES = 32  # of one task
MAX_CONFIGS = 10  # of one caller on one task, so that a reader cannot use up the owner's


class TaskNotFound(Exception):
    """There is no such task, or the caller may not see it. Nothing tells the two apart."""

    def __init__(self) -> None:
        super().__init__("There is no such task.")


class NotOwner(Exception):
    """The task is shared with the caller, but this is for its owner alone."""

    def __init__(self) -> None:
        super().__init__("Only the task's owner can see or change who it is shared with.")


class Invalid(ValueError):
    """A name, page size or page token cannot be used. The message is fit for the caller."""


class LimitReached(Exception):
    """Too many running tasks, shares or push configurations. The message is fit for the caller."""


class Snapshot(Struct, frozen=True, metaclass=ChecksKeywords):
    """A task at one moment. `status_time` is in microseconds since 1970, and orders the listing."""

    state: State
    status_time: int
    data: bytes

    def check(self, event: bytes | None) -> None:
        """Raise `ValueError` unless it can be stored with this event."""
        if self.state not in get_args(State):
            raise ValueError(f"{self.state!r} is not a task state. Use one of {get_args(State)}.")
        if not isinstance(self.status_time, int) or not 0 <= self.status_time < END_OF_TIME:
            raise ValueError("status_time is a whole number of microseconds since 1970.")
        if self.state in TERMINAL and not event:
            raise ValueError("The end of a task needs an event, or its subscribers would not hear of it.")


class StoredTask(Struct, frozen=True):
    """`version` is 1 at creation, and each update adds 1."""

    id: str
    owner: str
    context_id: str
    version: int
    state: State
    status_time: int
    data: bytes


class TaskHead(Struct, frozen=True):
    """A task without its content, which may be large."""

    id: str
    owner: str
    version: int


class Conflict(Exception):
    """Nothing was written, because the task has ended or has another version. `current` is how it stands."""

    def __init__(self, current: StoredTask) -> None:
        super().__init__(f"The task is {current.state}, at version {current.version}.")
        self.current = current


class Event(Struct, frozen=True):
    """What brought a task to `version` and left it in `state`."""

    version: int
    state: State
    data: bytes


class Query(Struct, frozen=True, metaclass=ChecksKeywords):
    """Filters of a listing. `since` is the earliest `status_time`, inclusive."""

    context_id: str | None = None
    state: State | None = None
    since: int = 0


class Page(Struct, frozen=True):
    """`total` counts the matches on all pages. `next_token` is empty on the last."""

    tasks: list[StoredTask]
    total: int
    next_token: str


class PushConfig(Struct, frozen=True, metaclass=ChecksKeywords):
    """A webhook's configuration as it is stored: its `id`, and `data` that the store does not read."""

    id: str
    data: bytes


class Subscriber(Struct, frozen=True):
    """`owner` registered `config`, and either owns the task or has a share in it."""

    owner: str
    config: PushConfig


class Delivery(Struct, frozen=True):
    """One event for one subscriber. `attempt` counts the claims of it, from 1."""

    task_id: str
    subscriber: Subscriber
    event: Event
    attempt: int
    lease: str
