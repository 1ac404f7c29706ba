"""Noticing a model that makes the same call, with the same result, turn after turn."""

from collections.abc import Iterable
from typing import Any

from actors.calls.call import Call

TELL_AT, REFUSE_AT = 3, 5


class Repetition:
    def __init__(self) -> None:
        self._streaks: dict[str, tuple[str, int]] = {}  # by call: its result, and how often in a row

    def begin_turn(self, calls: Iterable[Call[Any]]) -> list[str]:
        """A key for each call. The streak of any other call ends here."""
        keys = [repr((call.name, sorted(call.kwargs.items()), call.opts.goal)) for call in calls]
        self._streaks = {key: self._streaks[key] for key in keys if key in self._streaks}
        return keys

    def is_stuck(self, key: str) -> bool:
        return key in self._streaks and self._streaks[key][1] >= REFUSE_AT - 1

    def remark(self, key: str, result: str) -> str:
        """What to add to this result."""
        last, count = self._streaks.get(key, ("", 0))
        count = count + 1 if result == last else 1
        self._streaks[key] = result, count
        if count < TELL_AT:
            return ""
        return (
            f"\nNOTE from the runtime: you have made this call {count} times in a row, with the same result. "
            "Unless you are waiting for it to change, do something else or answer."
        )
