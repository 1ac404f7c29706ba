"""A run's data for the report's script: all of it at first, and then what has changed."""

import secrets
import time
from typing import Any

from actors.values.ids import CallId, dotted
from orchestrator.report.attention import next_steps, opening_call
from orchestrator.report.axis import axis
from orchestrator.report.calls import CallTable, Row
from orchestrator.report.evidence import statements
from orchestrator.report.values import shown, text
from orchestrator.runs.details import CallDetail, Detail, SourceRead
from orchestrator.runs.journal_events import JournalEvents
from orchestrator.runs.view import RunView
from supervisors.events import CallEnded, ClaimMade, Event
from supervisors.journal.history import History


class ReportFeed:
    """The data of one run's report, for any number of viewers.

        feed = ReportFeed(await app.runs.history(run_id))
        first = feed.since(None)
        await app.runs.catch_up(feed.history)
        news = feed.since(first["cursor"])

    Give each answer, in order, to the `update` of a report that `report_script()` has mounted.
    """

    def __init__(self, history: History) -> None:
        self.history = history
        self._events, self._view = JournalEvents(history), RunView()
        self._table = CallTable(self._view)
        self._name = secrets.token_hex(6)
        # Each change makes a version, and each part is kept with the version in which it last changed.
        self._version = 0
        self._calls: dict[CallId, tuple[int, Row]] = {}
        self._evidence: tuple[int, Row] = 0, {}
        self._messages_at = {f"{self._name}-0": (0, 0)}  # by cursor: its version, and the messages by then
        self._run: Row = {}

    def since(self, cursor: str | None) -> dict[str, Any]:
        """What `history` has gained since the answer that had this `cursor`, as masked data for JSON.

        With None, or a cursor that is not this feed's, it is the whole run. `over` is true after its end.
        """
        self._read()
        version, messages = self._messages_at.get(cursor or "", (0, 0))
        changed_in, evidence = self._evidence
        return {
            "run": self._run,
            "cursor": f"{self._name}-{self._version}",
            "over": self._view.is_over,
            "axis": axis(self._view, self.history.info, time.time())._asdict(),
            "calls": [row for changed, row in self._calls.values() if changed > version],
            "firstMessage": messages,
            "messages": self._table.messages[messages:],
            **(evidence if changed_in > version else {}),
        }

    def _read(self) -> None:
        view, known = self._view, (self._view.info, len(self._view.decisions))
        events = self._events.read()
        for event in events:
            view.apply(event)
        if len(events) == 1 and known == (view.info, len(view.decisions)):  # every read ends with the status
            return
        self._version += 1
        # A call's figures include those below it, and the status of an unfinished one depends on the run's.
        touched = {event.id for event in events if isinstance(event, Event | CallDetail)}
        stale = {call[:n] for call in touched for n in range(1, len(call) + 1)}.union(view.unfinished)
        for call, row in self._table.rows(sorted(stale & view.nodes.keys())):
            if call not in self._calls or self._calls[call][1] != row:
                self._calls[call] = self._version, row
        if self._version == 1 or any(map(self._is_evidence, events)):
            counted, left_out = statements(view)
            evidence = {"statements": counted, "statementsLeftOut": left_out}
            if evidence != self._evidence[1]:
                self._evidence = self._version, evidence
        self._run = self._describe()
        self._messages_at[f"{self._name}-{self._version}"] = self._version, len(self._table.messages)

    def _is_evidence(self, event: Event | Detail) -> bool:
        ends_a_judge = isinstance(event, CallEnded) and event.id in self._view.judges
        return ends_a_judge or isinstance(event, ClaimMade | SourceRead)

    def _describe(self) -> Row:
        view, info = self._view, self.history.info
        opening = opening_call(view)
        return {
            "id": text(info.run_id),
            "name": text(info.name),
            "goal": text(info.goal),
            "status": info.status,
            "constraints": list(map(text, view.constraints)),
            "limits": shown(view.limits) if view.limits else "",
            "cancelled": [
                {"by": text(each.by), "time": each.time}
                for each in view.decisions.values()
                if each.action == "cancel"
            ],
            "opening": opening and dotted(opening.start.id),
            "next": next_steps(self.history, view),
        }
