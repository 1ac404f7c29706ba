"""The part of a budget that is set aside for an agent elsewhere, until it says what it spent."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import anyio

from supervisors.budget.budget import Budget

PARTS = 32  # no allowance is less than one such part of what is unspent, and one more stays at home


@dataclass
class _RemoteReservations:
    """One budget's remote calls."""

    asking: int = 0
    calls: int = 0
    """How many of the budget's `calls` are only reserved."""
    returned: anyio.Event | None = None


_reservations: WeakKeyDictionary[Budget, _RemoteReservations] = WeakKeyDictionary()


class RemoteShare:
    """Counts as asking from when it is made. `own` is the call's own budget, which it shares with nobody."""

    def __init__(self, budget: Budget, own: Budget | None) -> None:
        self._budget, self._own = budget, own
        self._chain = [(each, _reservations.setdefault(each, _RemoteReservations())) for each in budget.chain]
        self._held: tuple[int, int, float] | None = None
        for _, remote in self._chain:
            remote.asking += 1

    def wanted(self) -> dict[str, Any]:
        """As fields of `Limits`."""
        amounts = {}
        for name in "max_calls", "max_tokens", "max_cost":
            stated = self._own is not None and getattr(self._own.limits, name) is not None
            least = min(_share(name, budget, remote, stated) for budget, remote in self._chain)
            amounts[name] = None if least == math.inf else least if name == "max_cost" else math.ceil(least)
        return amounts

    def _size(self) -> tuple[int, int, float]:
        calls, tokens, cost = self.wanted().values()
        return calls or 0, tokens or 1, cost or 0.0  # a budget knows a reservation by its tokens

    def _in_the_way(self) -> tuple[Budget, _RemoteReservations | None, int, float] | None:
        calls, tokens, cost = self._size()
        for budget, remote in self._chain:
            if remote.calls and budget.calls + calls + _spare("max_calls", budget, remote) > budget.max_calls:
                return budget, remote, 0, 0.0
            room = (
                tokens + int(_spare("max_tokens", budget, remote)),
                cost + _spare("max_cost", budget, remote),
            )
            if budget.is_crowded(*room):
                return budget, None, *room
        return None

    @property
    def fits(self) -> bool:
        return self._in_the_way() is None

    async def wait_for_room(self) -> None:
        while obstacle := self._in_the_way():
            budget, remote, _, _ = obstacle
            if remote is None:
                await budget.wait_for_room(lambda: obstacle[2:])
            else:
                remote.returned = remote.returned or anyio.Event()
                await remote.returned.wait()

    def reserve(self) -> dict[str, Any]:
        offer = self.wanted()
        calls, tokens, cost = self._held = self._size()
        self._budget.reserve(tokens, cost)
        for budget, remote in self._chain:
            budget.calls += calls
            remote.calls += calls
            remote.asking -= 1
        return offer

    def give_back(self) -> None:
        calls, tokens, cost = self._held or (0, 0, 0.0)
        self._budget.settle(tokens, cost, 0, 0.0)
        for budget, remote in self._chain:
            budget.calls -= calls
            remote.calls -= calls
            remote.asking -= self._held is None
            if remote.returned:
                remote.returned.set()
                remote.returned = None


def _left(name: str, budget: Budget, remote: _RemoteReservations) -> tuple[float, float]:
    """What is unspent, and how much of that is reserved."""
    unspent, reserved = {
        "max_calls": (budget.max_calls - budget.calls + remote.calls, remote.calls),
        "max_tokens": (budget.tokens_left(), budget.reserved_tokens),
        "max_cost": (
            math.inf if budget.stated_cost == math.inf else budget.cost_left(),
            budget.reserved_cost,
        ),
    }[name]
    return max(unspent, 0), reserved


def _share(name: str, budget: Budget, remote: _RemoteReservations, stated: bool) -> float:
    """An equal part for each that asks, and one for the rest of the run."""
    unspent, reserved = _left(name, budget, remote)
    return unspent if stated else max((unspent - reserved) / (remote.asking + 1), unspent / PARTS)


def _spare(name: str, budget: Budget, remote: _RemoteReservations) -> float:
    unspent, _ = _left(name, budget, remote)
    return 0 if unspent == math.inf else unspent / PARTS if name == "max_cost" else unspent // PARTS
