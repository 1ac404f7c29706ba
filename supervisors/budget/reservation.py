"""How large a model request may be, so that even its worst case fits every budget above it.

Input is bounded by the provider's count for the last turn, plus a token for each new byte. Before a request
is refused as too large, the provider is asked for an exact count, where it can give one. Output is bounded
by the output cap, which shrinks to fit a small budget.
"""

import math
from bisect import bisect_right

from msgspec import Struct
from msgspec.structs import replace

from actors.calls.result import Fix, Halt, Rule
from actors.model.protocol import Model, TokenUsage
from supervisors.budget.budget import Budget
from supervisors.policy.refusal import Refusal

SMALLEST_CAP = 16  # providers refuse less
SMALLEST_SHARED_CAP = 256  # with less, most replies would have to be asked for twice


class Reservation(Struct, frozen=True):
    input: int
    cap: int
    cost: float
    limited_by: tuple[Budget, Rule] | None  # the budget and rule that lowered the cap, if any did
    is_shared: bool = False  # the cap is lower still, to leave room for other MiniAgents

    @property
    def tokens(self) -> int:
        return self.input + self.cap


def worst_cost(model: Model, input_tokens: int, output_tokens: int) -> float | None:
    """Writing to a prompt cache can cost more than plain input, and nobody knows beforehand."""
    plain = model.cost(TokenUsage(input_tokens, output_tokens))
    if plain is None:
        return None
    return max(plain, model.cost(TokenUsage(input_tokens, output_tokens, cache_write=input_tokens)) or 0.0)


def plan(budget: Budget, model: Model, input_bound: int, wanted: int) -> Reservation:
    """The largest cap that fits what is left, reservations aside. It may be 0 or less."""
    tightest = min(budget.chain, key=Budget.tokens_left)
    cap = int(min(wanted, tightest.tokens_left() - input_bound))
    limited_by: tuple[Budget, Rule] | None = (tightest, "max_tokens") if cap < wanted else None
    tightest = min(budget.chain, key=Budget.cost_left)
    left = tightest.cost_left()
    if left == math.inf or cap < 1:
        return Reservation(input_bound, cap, 0.0, limited_by)
    if (cost := worst_cost(model, input_bound, cap)) is None:
        _require_no_stated_cost(budget, model)
        return Reservation(input_bound, cap, 0.0, limited_by)
    if cost > left:
        cap, limited_by = _affordable(model, input_bound, cap, left), (tightest, "max_cost")
        cost = worst_cost(model, input_bound, cap) or 0.0
    return Reservation(input_bound, cap, cost, limited_by)


def _require_no_stated_cost(budget: Budget, model: Model) -> None:
    if stated := next((each for each in budget.chain if each.stated_cost < math.inf), None):
        fix = Fix("price", model.name, "Give the model a price=Price(input, output)")
        raise Halt(
            "refused",
            f"The price of {model.name!r} is unknown, so max_cost on {stated.owner} cannot be held.\n"
            f"{fix.text}, or limit max_tokens instead.",
            "max_cost",
            fix=fix,
        )


def _affordable(model: Model, input_bound: int, below: int, money: float) -> int:
    return bisect_right(range(1, below), money, key=lambda cap: worst_cost(model, input_bound, cap) or 0.0)


def is_large(budget: Budget, whole: Reservation) -> bool:
    """Whether it would keep others waiting, if they came with requests like it."""
    most = min(budget.most_at_once(), 64)
    return any(
        whole.tokens * most > b.tokens_left() or whole.cost * most > b.cost_left() for b in budget.chain
    )


def shared(budget: Budget, model: Model, whole: Reservation) -> Reservation:
    """With a cap that leaves an equal part of what is free for every MiniAgent that may yet ask.

    A reply that is cut off is paid for and useless. So the first requests keep their whole cap while that
    fits, and no cap is shared that the replies so far would have needed much of.
    """
    cap, most, floor = whole.cap, budget.most_at_once(), SMALLEST_SHARED_CAP
    longest = max(each.longest_reply for each in budget.chain)
    if not longest and not any(each.is_crowded(whole.tokens, whole.cost) for each in budget.chain):
        return whole
    for each in budget.chain:
        parts = max(min(each.agents, most) - each.reservations, 1)
        share = int(min(cap, (each.tokens_left() - each.reserved_tokens) / parts - whole.input))
        if whole.cost > (money := (each.cost_left() - each.reserved_cost) / parts):
            share = min(share, _affordable(model, whole.input, whole.cap, money))
        if share < cap:
            cap, floor = share, max(floor, 2 * each.longest_reply)
    if not floor <= cap < whole.cap:
        return whole
    cost = worst_cost(model, whole.input, cap) if whole.cost else 0.0
    return replace(whole, cap=cap, cost=cost or 0.0, is_shared=True)


def over_budget(reservation: Reservation, what: str) -> Refusal:
    assert reservation.limited_by is not None
    budget, rule = reservation.limited_by
    spent = f"{budget.tokens:,} tokens" if rule == "max_tokens" else f"${budget.cost:.4f}"
    kept = ", and some kept back for agents' last turns" if budget.kept_tokens else ""
    return Refusal(rule, *budget.exceeded(rule, f"With {spent} spent{kept}, {what}"))


class KeptBack:
    """What one MiniAgent sets aside for a later turn. Unlike a reservation, nobody waits for it."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._tokens, self._cost = 0, 0.0

    def keep(self, model: Model, input_bound: int, cap: int) -> None:
        """As much of that as is free, so that the turn never has to wait for it."""
        self.clear()
        chain = self._budget.chain
        tokens = min(input_bound + cap, *(each.tokens_left() - each.reserved_tokens for each in chain))
        cost = min(each.cost_left() - each.reserved_cost for each in chain)
        cost = 0.0 if cost == math.inf else min(cost, worst_cost(model, input_bound, cap) or 0.0)
        if tokens >= 1:
            self._tokens, self._cost = int(tokens), max(cost, 0.0)
            self._budget.keep_back(self._tokens, self._cost)

    async def keep_whole(self, model: Model, input_bound: int, cap: int) -> None:
        """The same, after waiting for any reservations that are in the way."""
        self.keep(model, input_bound, cap)
        wanted = worst_cost(model, input_bound, cap) or 0.0
        lacking = input_bound + cap - self._tokens, max(wanted - self._cost, 0.0)
        while crowded := next((each for each in self._budget.chain if each.is_crowded(*lacking)), None):
            await crowded.wait_for_room(lambda: lacking)
        self.keep(model, input_bound, cap)

    def clear(self) -> None:
        if self._tokens:
            self._budget.keep_back(-self._tokens, -self._cost)
            self._tokens, self._cost = 0, 0.0
