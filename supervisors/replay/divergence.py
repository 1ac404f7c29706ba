"""What a replay gives: whether today's code does what a run did, and where it first does not."""

from typing import Any, Literal

from msgspec import Struct

from actors.calls.result import Result
from actors.values.ids import Path
from actors.values.keywords import ChecksKeywords

DivergenceKind = Literal["new_call", "missing_call", "changed_call", "changed_prompt", "changed_result"]


class Divergence(Struct, frozen=True, metaclass=ChecksKeywords):
    """Where a replay left its record. `recorded` and `now` say in words what each did at `path`.

    `call` is the id of the recorded call, or for a new call that of its caller, as `app.fork` takes it.
    """

    kind: DivergenceKind
    path: Path
    call: str
    recorded: str
    now: str

    def __str__(self) -> str:
        where = f"{self.kind.replace('_', ' ').capitalize()} at {' > '.join(self.path)} ({self.call})"
        return f"{where}\n  recorded: {self.recorded}\n  now:      {self.now}"


class Replay(Struct, frozen=True, metaclass=ChecksKeywords):
    """The outcome of `app.replay`. It is the `same` if there is no `divergence`.

    `result` is what today's code made of the record, in which a tool call that it lacks has failed.
    `not_compared` says what the record could not show, such as the prompts of a run from an older release.
    """

    same: bool
    result: Result[Any]
    divergence: Divergence | None
    not_compared: tuple[str, ...] = ()
