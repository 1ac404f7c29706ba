"""What every call of one run shares."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from actors.calls.call import CallKind
from actors.calls.remote_caller import NOBODY
from actors.calls.result import Error, Pending
from actors.calls.snapshot import SharedSnapshot
from actors.evidence.source_names import SourceNames
from supervisors.budget.deadline import Deadline
from supervisors.events import Event, Observer
from supervisors.policy.authority import Authority
from supervisors.provenance.transcripts import Transcripts
from supervisors.tree.recorder import Recorder

# It is always `Invocation`, which is defined after the things that it holds.
Node = TypeVar("Node")


class RunState(Generic[Node]):
    root: Node

    # What features plug in.
    bodies: Mapping[CallKind, Callable[[Node], Awaitable[Any]]]
    checks: Sequence[Callable[[Node], Error | None]] = ()  # asked after the built-in rules
    watcher: Callable[[Node], None] | None = None  # told when a call starts, stops, ends or waits
    services: Any = None  # whatever the bodies need

    caller = NOBODY
    nonce = ""
    retry_advice = ""  # added to an error that is a limit or an outage

    moves = 0  # rises whenever a call is submitted or moves
    draining = False  # it is being interrupted, and only the calls in `must_finish` go on
    on_drained: Callable[[], None] | None = None
    halted: tuple[Pending, ...] | None = None  # once it is being put away: what it waits for
    held_deadlines: list[Deadline[Node]] | None = None  # while the store is away

    def __init__(
        self,
        run_id: str,
        authority: Authority,
        recorder: Recorder[Node],
        observers: Sequence[Observer],
        transcripts: Transcripts,
        source_names: SourceNames,
    ) -> None:
        self.run_id = run_id
        self.authority = authority
        self.recorder = recorder
        self.observers = observers
        self.transcripts = transcripts
        self.source_names = source_names
        self.loop = asyncio.get_running_loop()
        self.given: SharedSnapshot = {}
        self.must_finish: set[Node] = set()

    def emit(self, event: Event) -> None:
        for observer in self.observers:
            try:
                observer.notify(event)
            except Exception:  # a span processor is anyone's code, and must not leave a call unfinished
                logging.getLogger("orchestrator").exception("Recording an event failed.")

    def release(self, node: Node) -> None:
        """All that a resume needs of this call is recorded, so an interruption no longer waits for it."""
        self.must_finish.discard(node)
        if self.on_drained is not None and not self.must_finish:
            self.on_drained()

    def moved(self, node: Node) -> None:
        if self.watcher is not None:
            self.moves += 1
            self.watcher(node)
