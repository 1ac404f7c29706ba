"""A journal's model replies, put back in order as the turns of each MiniAgent."""

from collections import defaultdict

from actors.agent.context_window import Cuts
from supervisors.journal.entries import Cut
from supervisors.replay.call_record import CallRecord, Compaction, Reply


class Turns:
    def __init__(self) -> None:
        self._calls: defaultdict[CallRecord, list[list[CallRecord]]] = defaultdict(list)  # those of each turn
        self._resumed_at: dict[CallRecord, int] = {}  # the first turn since the last resume

    def resumed(self) -> None:
        self._resumed_at = {}

    def called(self, caller: CallRecord, callee: CallRecord) -> None:
        if caller in self._calls:
            self._calls[caller][-1].append(callee)

    def last_calls(self, agent: CallRecord) -> list[CallRecord]:
        """Those whose results the model has not answered."""
        return self._calls[agent][len(agent.turns.replies) - 1]

    def add(self, agent: CallRecord, reply: Reply, keyed: bool) -> None:
        del self._calls[agent][len(agent.turns.replies) :]  # of turns that a restart or a retry has dropped
        self._resumed_at.setdefault(agent, len(agent.turns.replies))
        if keyed and agent.turns.replies:
            dead = self._abandoned_turns(agent)
            del agent.turns.replies[:dead], self._calls[agent][:dead]
            self._resumed_at[agent] = max(self._resumed_at[agent] - dead, 0)
        agent.turns.replies.append(reply)
        self._calls[agent].append([])

    def cut(self, agent: CallRecord, line: Cut) -> None:
        """A summary is stored once, and holds until the next one."""
        compactions = agent.turns.compactions
        last = next(reversed(compactions.values()), Compaction(Cuts(), "", 0))
        notes, summary = line.summary or (last.notes, last.cuts.summary)
        cuts = Cuts(line.summarised, summary, line.stubbed, line.shortened)
        compactions[line.length] = Compaction(cuts, notes, line.length)

    def _abandoned_turns(self, agent: CallRecord) -> int:
        """The first release began a conversation again if its prompt had changed, and kept both."""
        calls, first = self.last_calls(agent), self._resumed_at[agent]
        if any(call.ending is None for call in calls):
            return len(agent.turns.replies)  # no conversation goes on while one of its calls is open
        if first == len(agent.turns.replies) or len(calls) >= len(
            agent.turns.replies[-1].response.message.tool_calls
        ):
            return 0
        # A call that never started was answered from the record, if a turn before the resume had made it.
        return first if _wanted(agent.turns.replies[:first]) & _wanted(agent.turns.replies[-1:]) else 0

    def finish(self) -> None:
        for agent in self._calls:
            agent.turns.under_way = bool(agent.turns.replies and self.last_calls(agent))

    def drop_cut_off(self, agent: CallRecord) -> None:
        """A reply that a limit cut off ended its agent, and a retry asks for it again."""
        replies = agent.turns.replies
        if replies and (replies[-1].response.finish != "stop" or replies[-1].is_last):
            replies.pop()


def _wanted(replies: list[Reply]) -> set[tuple[str, str]]:
    return {(call.name, call.arguments) for reply in replies for call in reply.response.message.tool_calls}
