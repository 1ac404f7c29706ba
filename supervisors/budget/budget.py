"""The accounts of one set of limits. Budgets nest, and a call must fit all of those above it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import anyio

from actors.calls.limits import DEFAULT_SPENDING, Limits
from actors.calls.remote_caller import RemoteCaller
from actors.calls.result import Fix
from supervisors.budget.deadline import Deadline, queueing
from supervisors.policy.refusal import Refusal


class Budget:
    OF_THE_RUN = "the run"

    def __init__(self, limits: Limits, owner: str, depth: int, outer: Budget | None) -> None:
        self.limits = limits
        self.owner = owner
        self.chain: tuple[Budget, ...] = (self, *outer.chain) if outer else (self,)
        self.deepest = math.inf if limits.max_depth is None else depth + limits.max_depth
        self.max_calls = _or_endless(limits.max_calls)
        self.max_tokens = _or_endless(limits.max_tokens)
        self.max_cost = _or_endless(limits.max_cost)
        # Unlike the default, a cost limit that someone set refuses unpriced models, and binds remote agents.
        self.stated_cost = self.max_cost
        # Set only for a run or a group: a call's own timeout starts anew with each attempt.
        self.deadline: Deadline[Any] | None = None
        self.calls = 0
        self.actors = 0  # those that are alive
        self.tokens = 0
        self.cost = 0.0
        self.reserved_tokens = 0
        self.reserved_cost = 0.0
        self.reservations = 0
        self.longest_reply = 0  # in tokens, of the model requests below it
        self.kept_tokens = 0  # these two are for agents' last turns
        self.kept_cost = 0.0
        self.agents = 0  # the MiniAgents that are under way
        self._released: anyio.Event | None = None

    @classmethod
    def of_a_run(cls, limits: Limits, caller: RemoteCaller) -> Budget:
        unset = limits.max_tokens is None and limits.max_cost is None
        held = caller.tighten(limits.overridden_by(DEFAULT_SPENDING) if unset else limits)
        budget = cls(held, cls.OF_THE_RUN, -len(caller.path), None)
        if unset and caller.limits.max_cost is None:
            budget.stated_cost = math.inf
        return budget

    @cached_property
    def slots(self) -> anyio.Semaphore | None:
        limit = self.limits.max_concurrency
        return None if limit is None else anyio.Semaphore(limit, fast_acquire=True)

    @cached_property
    def _queue(self) -> anyio.Lock:
        return anyio.Lock(fast_acquire=True)

    def check_call(self, depth: int) -> Refusal | None:
        for budget in self.chain:
            if depth > budget.deepest:
                return Refusal("max_depth", *budget.exceeded("max_depth", f"Depth {depth} is past"))
            if budget.calls >= budget.max_calls:
                return Refusal("max_calls", *budget.exceeded("max_calls", "One more call would pass"))
        return None

    def check_actor(self) -> Refusal | None:
        """Starting an Actor is no call, but more of them than calls could never all get a message."""
        full = next((budget for budget in self.chain if budget.actors >= budget.max_calls), None)
        return (
            Refusal("max_calls", *full.exceeded("max_calls", "One more live Actor would pass"))
            if full
            else None
        )

    def count_actors(self, change: int) -> None:
        for budget in self.chain:
            budget.actors += change

    def count_agents(self, change: int) -> None:
        for budget in self.chain:
            budget.agents += change

    def tokens_left(self) -> float:
        return self.max_tokens - self.tokens - self.kept_tokens

    def cost_left(self) -> float:
        return self.max_cost - self.cost - self.kept_cost

    def most_at_once(self) -> float:
        return min(_or_endless(budget.limits.max_concurrency) for budget in self.chain)

    def exceeded(self, limit: str, what: str) -> tuple[str, Fix]:
        """The reason, which begins with `what`, and the fix."""
        value = getattr(self.limits, limit)
        fix = Fix(limit, value, f"raise Limits({limit}=) there.", self.owner)
        return f"{what} {limit}={value}, the limit on {self.owner}.", fix

    def is_crowded(self, tokens: int, cost: float) -> bool:
        """Whether others' reservations leave no room for this one."""
        return self.reserved_tokens > 0 and (
            self.reserved_tokens + tokens > self.tokens_left() or self.reserved_cost + cost > self.cost_left()
        )

    async def wait_for_room(self, size: Callable[[], tuple[int, float]]) -> None:
        """`size` gives the tokens and cost that are wanted, which may change as others end."""
        async with self._queue:  # only the first in line wakes, however many wait
            while self.is_crowded(*size()):
                self._released = anyio.Event()
                await self._released.wait()

    def reserve(self, tokens: int, cost: float) -> None:
        for budget in self.chain:
            budget.reservations += 1
            budget.reserved_tokens += tokens
            budget.reserved_cost += cost

    def note_reply(self, tokens: int) -> None:
        for budget in self.chain:
            budget.longest_reply = max(budget.longest_reply, tokens)

    def keep_back(self, tokens: int, cost: float) -> None:
        """Negative amounts give it back."""
        for budget in self.chain:
            budget.kept_tokens += tokens
            budget.kept_cost = budget.kept_cost + cost if budget.kept_tokens else 0.0
            budget._wake_waiters()

    def settle(self, reserved_tokens: int, reserved_cost: float, tokens: int, cost: float) -> None:
        for budget in self.chain:
            budget.tokens += tokens
            budget.cost += cost
            budget.reservations -= reserved_tokens > 0
            budget.reserved_tokens -= reserved_tokens
            # Sums of floats drift, so go back to exactly zero when nothing is held.
            budget.reserved_cost = budget.reserved_cost - reserved_cost if budget.reserved_tokens else 0.0
            budget._wake_waiters()

    def _wake_waiters(self) -> None:
        if self._released:
            self._released.set()

    def remaining(self, depth: int, seconds: float) -> Limits:
        def least(values: list[float]) -> Any:
            return None if min(values) == math.inf else max(min(values), 0)

        chain = self.chain
        return Limits(
            max_depth=least([b.deepest - depth for b in chain]),
            max_calls=least([b.max_calls - b.calls for b in chain]),
            max_tokens=least([b.tokens_left() - b.reserved_tokens for b in chain]),
            max_cost=least([b.stated_cost - b.cost - b.kept_cost - b.reserved_cost for b in chain]),
            timeout=least([max(seconds, 1e-9)]),
            max_concurrency=least([self.most_at_once()]),
        )


class Slot:
    """Room for one model request or tool call in every budget above it."""

    __slots__ = ("_budget", "_deadline", "_held")

    def __init__(self, budget: Budget, own_deadline: Deadline[Any] | None) -> None:
        self._deadline = own_deadline
        self._budget = budget
        self._held: list[anyio.Semaphore] = []

    async def acquire(self) -> None:
        for budget in self._budget.chain:  # innermost first for everyone, so waits cannot cross
            if slots := budget.slots:
                if slots.value:  # `acquire` would first search for a cancel scope, and there is none
                    slots.acquire_nowait()
                else:
                    with queueing(self._deadline):
                        await slots.acquire()
                self._held.append(slots)

    def release(self) -> None:
        while self._held:
            self._held.pop().release()


def _or_endless(limit: float | None) -> float:
    return math.inf if limit is None else limit
