"""How large a model request may be, so that even its worst case fits every budget above it."""

import math
from bisect import bisect_right

from msgspec import Struct

from actors.calls.result import Halt, Rule
from actors.model.protocol import Model, TokenUsage
from supervisors.budget.budget import Budget
from supervisors.policy.refusal import Refusal


class Reservation(Struct, frozen=True):
    input: int
    cap: int
    cost: float
    # The budget and rule that lowered the cap, if any did.
    limited_by: tuple[Budget, Rule] | None

    @property
    def tokens(self) -> int:
        return self.input + self.cap


def worst_cost(model: Model, input_tokens: int, output_tokens: int) -> float | None:
    """Writing to a prompt cache can cost more than plain input, and nobody knows beforehand."""
    plain = model.cost(TokenUsage(input_tokens, output_tokens))
    written = model.cost(TokenUsage(input_tokens, output_tokens, cache_write=input_tokens))
    return None if plain is None else max(plain, written or 0.0)


def plan(budget: Budget, model: Model, input_bound: int, wanted: int) -> Reservation:
    """The largest cap that fits what is left, reservations aside. It is below 1 if nothing fits."""
    tightest = min(budget.chain, key=lambda b: b.max_tokens - b.tokens)
    cap = int(min(wanted, tightest.max_tokens - tightest.tokens - input_bound))
    limited_by: tuple[Budget, Rule] | None = (tightest, "max_tokens") if cap < wanted else None
    tightest = min(budget.chain, key=lambda b: b.max_cost - b.cost)
    left = tightest.max_cost - tightest.cost
    if left == math.inf or cap < 1:
        return Reservation(input_bound, cap, 0.0, limited_by)

    def cost_at(cap: int) -> float:
        if (cost := worst_cost(model, input_bound, cap)) is None:
            raise Halt(
                "refused",
                f"The price of {model.name!r} is unknown, so max_cost on {tightest.owner} cannot be held.\n"
                "Give the model a price=Price(input, output), or limit max_tokens instead.",
                "max_cost",
            )
        return cost

    if cost_at(cap) > left:
        cap, limited_by = bisect_right(range(1, cap), left, key=cost_at), (tightest, "max_cost")
    return Reservation(input_bound, cap, cost_at(cap), limited_by)


def over_budget(reservation: Reservation, what: str) -> Refusal:
    assert reservation.limited_by is not None
    budget, rule = reservation.limited_by
    spent = f"{budget.tokens:,} tokens" if rule == "max_tokens" else f"${budget.cost:.4f}"
    return Refusal(rule, *budget.exceeded(rule, f"With {spent} spent, {what}"))
