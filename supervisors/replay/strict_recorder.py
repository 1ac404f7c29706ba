"""The recorder under which a recorded message is handled again. It lets nothing new run."""

from typing import Any

from actors.calls.envelope import Envelope
from actors.calls.result import Error, Result
from supervisors.replay.call_record import CallRecord, RecordedMessage
from supervisors.replay.memory_recorder import MemoryRecorder
from supervisors.replay.progress import Tracker
from supervisors.tree.conclusion import refuse
from supervisors.tree.invocation import Invocation
from supervisors.tree.recorder import Recall


class StrictRecorder(MemoryRecorder):
    replaying = True
    tracker: Tracker | None = None

    def __init__(self, message: RecordedMessage, envelope: Envelope, live: MemoryRecorder) -> None:
        super().__init__()
        self.top = CallRecord(None, "", 0)
        self._live = live
        self._message, self.envelope = message, envelope
        self.unrecorded_calls: list[str] = []

    def lookup(self, node: Invocation, well_formed: bool, stopping: bool) -> Recall | None:
        assert node.parent is not None
        if node.parent.record is self.top:
            node.id = node.order = self._message.started.id
            node.envelope, node.shared = self.envelope, self.envelope.shared
            node.record = self._message.record
            self._message.record.rewind()
            return Recall.REPLAYED
        if super().lookup(node, well_formed, stopping) is not Recall.ANSWERED:
            if stopping:
                return None
            self.unrecorded_calls.append(node.call.name)
            refuse(node, Error.at(node.envelope.path, "cancelled", "The record holds no such call."))
        return Recall.ANSWERED

    def _new(self, node: Invocation, above: CallRecord, key: str, history: str) -> CallRecord:
        return self._live._new(node, above, key, history)  # which allows for changed code

    def admitted(self, node: Invocation) -> None:
        node.task.restart = None  # each try has a recorded message of its own

    def ended(self, node: Invocation, result: Result[Any]) -> None: ...

    def tracker_for(self, message: Invocation) -> Tracker | None:
        return self.tracker
