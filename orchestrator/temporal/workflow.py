"""A run as Temporal sees it: one attempt after another. It imports none of the runtime, and holds only ids.

Open workflows are replayed against this code, so changing the order of its commands needs `workflow.patched`.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy

WORKFLOW, ACTIVITY, WAKE = "orchestrator.run", "orchestrator.attempt", "wake"

# What an attempt answers.
ENDED, WAITING, HANDED_OVER, HELD_UP, UNFIT = "ended", "waiting", "handed_over", "held_up", "unfit"

MOST_REFUSALS = 10
LONGEST_PAUSE = 10.0
# A decision comes with a signal. If its sender dies in between, one of these looks finds it.
FIRST_LOOK, LAST_LOOK = 10.0, 900.0
_MOST_EVENTS = 200


@dataclass
class Attempt:
    run_id: str
    heartbeat_timeout: float
    max_deaths: int
    number: int = 0
    deaths: int = 0
    refusals: int = 0
    """Workers in a row that could not run it."""
    cancelled: bool = False
    look_after: float = FIRST_LOOK


@workflow.defn(name=WORKFLOW)
class RunWorkflow:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, attempt: Attempt) -> None:
        pause = 0.25
        while workflow.info().get_current_history_length() < _MOST_EVENTS:
            try:
                outcome = await self._try(attempt)
                if outcome == ENDED:
                    if not self._woken:
                        return
                    attempt.deaths = 0  # the signal may be from a retry, so the store is read once more
                attempt.refusals = attempt.refusals + 1 if outcome == UNFIT else 0
                if outcome == WAITING:
                    attempt.deaths = 0
                    await self._wait(attempt)
                elif outcome == UNFIT:
                    await workflow.sleep(1 if attempt.refusals <= MOST_REFUSALS else LONGEST_PAUSE)
                elif outcome == HELD_UP:
                    await workflow.sleep(pause * (1 + workflow.random().random()))
                pause = min(pause * 2, LONGEST_PAUSE / 2) if outcome == HELD_UP else 0.25
            except asyncio.CancelledError:  # through Temporal's own tools
                attempt.cancelled = True
        workflow.continue_as_new(attempt)

    async def _try(self, attempt: Attempt) -> str | None:
        # Cleared before the store is read, so a decision is either seen by this attempt or wakes the next.
        self._woken = False
        # From the clock, so that it also rises from one workflow of a run to the next.
        attempt.number = max(attempt.number + 1, workflow.time_ns() // 1_000_000)
        try:
            outcome: str = await workflow.execute_activity(
                ACTIVITY,
                replace(attempt),
                result_type=str,
                start_to_close_timeout=timedelta(days=365),  # the run's own limits bound it
                heartbeat_timeout=timedelta(seconds=attempt.heartbeat_timeout),
                retry_policy=RetryPolicy(
                    maximum_attempts=1
                ),  # Temporal's count cannot tell deaths from outages
            )
        except exceptions.ActivityError as error:
            if (
                isinstance(error.cause, exceptions.CancelledError)
                and workflow.cancellation_reason() is not None
            ):
                raise asyncio.CancelledError from None
            if isinstance(error.cause, exceptions.TimeoutError):
                attempt.deaths += 1
                return None
            if isinstance(error.cause, exceptions.ApplicationError) and error.cause.non_retryable:
                raise
            return HELD_UP
        return outcome

    async def _wait(self, attempt: Attempt) -> None:
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._woken, timeout=attempt.look_after)
        attempt.look_after = FIRST_LOOK if self._woken else min(attempt.look_after * 2, LAST_LOOK)
