"""After a resume, messages wait until their Actor is back, and keep the order that they had."""

import asyncio
from collections.abc import Iterable

from supervisors.approval.blocked import Blocked
from supervisors.approval.pending_inputs import PendingInputs
from supervisors.replay.call_record import CallRecord
from supervisors.tree.invocation import Invocation
from supervisors.tree.run_state import RunState
from supervisors.tree.waiting import resolve, when_quiet


class Gates:
    """Waits for something that the run did before, and should do again.

    Changed code may never do it. That is certain once no other call can move, and then the wait is given up.
    """

    def __init__(self, run: RunState[Invocation], inputs: PendingInputs) -> None:
        self.run, self._inputs = run, inputs
        self._gates: dict[Invocation, asyncio.Future[None]] = {}
        self._blocked = Blocked(self._waits, pauses_deadlines=False)
        self._checking = False

    def _waits(self, node: Invocation) -> bool:
        return (node in self._gates and not self._gates[node].done()) or self._inputs.awaits_person(node)

    async def wait(self, node: Invocation, waiters: list[asyncio.Future[None]]) -> None:
        """Until someone resolves the futures in `waiters`, or nothing else can move."""
        if not self._gates:
            self._blocked = Blocked(self._waits, pauses_deadlines=False)
            self._blocked.changed.update(dict.fromkeys(self._inputs.waiters))
        waiters.append(gate := self.run.loop.create_future())
        self._gates[node] = gate
        self.run.moved(node)
        try:
            await gate
        finally:
            del self._gates[node]
            self.run.moved(node)

    def recheck(self, node: Invocation) -> None:
        if self._gates:
            self._blocked.changed[node] = None
            if not self._checking:
                self._checking = True
                when_quiet(self.run, self._open_one_if_stuck)

    def _open_one_if_stuck(self) -> None:
        self._checking = False
        self._blocked.review()
        if self._gates and self.run.root in self._blocked:
            resolve(next(iter(self._gates.values())))


class ResumeOrder:
    """Of one Actor. It starts held, since its Ref may be with others than its starter."""

    def __init__(self, gates: Gates) -> None:
        self.run, self._gates = gates.run, gates
        self.is_held = True
        self.is_rebuilding = False
        self._until_rebuilt: list[asyncio.Future[None]] = []
        # The messages that were on their way when the run was interrupted, each with those behind it.
        self._expected: dict[CallRecord, list[asyncio.Future[None]]] = {}

    def rebuilt(self, on_their_way: Iterable[CallRecord]) -> None:
        for record in list(self._expected):
            self.arrived(record)
        self.is_held = self.is_rebuilding = False
        self._expected = {record: [] for record in on_their_way}
        while self._until_rebuilt:
            resolve(self._until_rebuilt.pop(0))

    async def wait_until_rebuilt(self, message: Invocation) -> None:
        while self.is_held:
            await self._gates.wait(message, self._until_rebuilt)
            if not self.is_rebuilding:
                return

    async def wait_for_earlier(self, message: Invocation) -> None:
        while self._expected and (first := next(iter(self._expected))) is not message.record:
            await self._gates.wait(message, self._expected[first])
            self.arrived(first)
        self.arrived(message.record)

    def arrived(self, record: CallRecord) -> None:
        for behind in self._expected.pop(record, ()):
            resolve(behind)
