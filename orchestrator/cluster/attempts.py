"""One attempt at a run: take it over, carry it on from its journal, and say how it was left."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack, suppress
from typing import Any

from temporalio.exceptions import ApplicationError

from actors.calls.result import Err
from orchestrator.app.orchestrator import engine_of
from orchestrator.app.resume import CannotResume, request_of
from orchestrator.app.runner import LocalRunner
from orchestrator.cluster.client import Cluster
from orchestrator.runs import origin as origins
from orchestrator.temporal.workflow import ENDED, HANDED_OVER, HELD_UP, MOST_REFUSALS, UNFIT, WAITING, Attempt
from supervisors.journal.history import History
from supervisors.run import Run
from supervisors.store import Decision, RunActive, StoreError

# A run that kills its worker takes its neighbours along. From this many deaths on, a worker starts such runs
# one at a time and this many seconds apart, so that the culprit is the one that reaches its limit.
SUSPECT, PROBATION = 3, 10.0
HANDOVER_POLL = 0.25
# A worker that stays alive has no reason to cut an effect short. The effect's own timeout still holds.
_UNHURRIED = 365 * 24 * 3600.0
_LOAD_IT = "Start the workers with the file that defines it, or submit it to their task queue."
_log = logging.getLogger("orchestrator.cluster")


class Attempts:
    def __init__(self, cluster: Cluster, runner: LocalRunner, drain: float) -> None:
        self._engine, self._store = engine_of(cluster.app), cluster.store
        self._runner, self._drain = runner, drain
        self._probation: tuple[Attempt, float] | None = None
        self.leaving = asyncio.Event()

    async def make(self, attempt: Attempt, given_up: asyncio.Event) -> str:
        """`given_up` is set once Temporal no longer waits for this attempt, which then hands the run over."""
        if self.leaving.is_set():
            return HANDED_OVER
        if attempt.deaths >= SUSPECT:
            if self._probation and time.monotonic() < self._probation[1]:
                return HELD_UP
            self._probation = attempt, time.monotonic() + PROBATION
        try:
            return await self._owning(attempt, given_up)
        except StoreError as error:
            _log.warning("Run %s is held up, and will be tried again. %s", attempt.run_id, error)
        except ApplicationError:
            raise
        except Exception:  # its text may hold a secret, so it stays out of Temporal
            _log.exception("Run %s is held up, and will be tried again.", attempt.run_id)
        finally:
            if self._probation and self._probation[0] is attempt:
                self._probation = None
        return HELD_UP

    async def _owning(self, attempt: Attempt, given_up: asyncio.Event) -> str:
        run_id, runs = attempt.run_id, self._engine.runs
        if await self._store.extent(run_id) is None:
            why = f"There is no run {run_id} in {self._store.summary}. Give workers the submitter's store."
            _log.warning("%s", why)
            if attempt.refusals >= MOST_REFUSALS:
                raise ApplicationError(why, non_retryable=True)
            return UNFIT
        async with AsyncExitStack() as stack:
            try:
                deaths = await self._take_over(attempt, given_up)
            except RunActive:
                return HANDED_OVER
            except asyncio.CancelledError:  # it may be ours all the same
                await self._release(run_id)
                raise
            stack.push_async_callback(self._release, run_id)
            history = await runs.end_if_cancelled(run_id)
            if history.finished:
                return ENDED
            if attempt.cancelled:
                await runs.end(history, "cancelled", "The run was cancelled in Temporal.")
            elif history.parked:
                return WAITING
            elif deaths >= attempt.max_deaths:
                why = f"{deaths} workers died while they had this run, so it is not tried again."
                await runs.end(
                    history, "failed", f"{why}\nLook in their logs for a crash or a lack of memory."
                )
            else:
                return await self._carry_on(attempt, history, given_up)
            return ENDED

    async def _take_over(self, attempt: Attempt, given_up: asyncio.Event) -> int:
        """Wait for a live owner to hand the run over. Returns how many workers have died with it."""
        while True:
            try:
                # Temporal counts its own outages as deaths too. The store knows who never signed off.
                return min(attempt.deaths, await self._store.take_over(attempt.run_id, attempt.number))
            except RunActive:
                if given_up.is_set() or self.leaving.is_set():
                    raise
            if attempt.cancelled:  # the owner would otherwise wait for its effects, however long they take
                with suppress(StoreError):  # an earlier request stands
                    history = await self._engine.runs.history(attempt.run_id)
                    request = Decision(history.cancel_id, "cancel", "", "Temporal", time.time())
                    await self._store.decide(attempt.run_id, request)
            await asyncio.sleep(HANDOVER_POLL)

    async def _release(self, run_id: str) -> None:
        with suppress(StoreError):  # the lease then runs out
            await self._store.release(run_id)

    async def _carry_on(self, attempt: Attempt, history: History, given_up: asyncio.Event) -> str:
        engine, run_id, call = self._engine, attempt.run_id, self._runner.call_of(history)
        try:
            request_of(history, engine.authority_for(call) if call else engine.registry.authority, call)
        except CannotResume as error:
            return await self._refuse(attempt, history, error.cause)
        except StoreError as error:
            return await self._refuse(attempt, history, str(error))
        try:
            deps = await self._runner.deps_of(history.began.origin)
        except Exception:
            _log.exception("The deps of run %s could not be made.", run_id)
            return await self._refuse(attempt, history, "deps_for failed.", "The workers' logs say why.")
        async with engine.reopened(run_id, None, True, deps=deps, call=call) as run:
            if (supervisor := engine.supervisor_of(run_id)) is None:
                return ENDED  # it was cancelled just now
            if not history.began.origin.keys() & {origins.OWNER, origins.SETUP}:
                supervisor.state.retry_advice = f"To go on from here: await cluster.retry({run_id!r})"
            run.suspend()
            watchers = [
                asyncio.create_task(_interrupt_on(self.leaving, run, self._drain)),
                asyncio.create_task(_interrupt_on(given_up, run, _UNHURRIED)),
            ]
            try:
                await run.result()
            except asyncio.CancelledError:  # leaving the block would otherwise cancel the run for good
                run.interrupt(self._drain)
                raise
            finally:
                for watcher in watchers:
                    watcher.cancel()
        if supervisor.journal is not None and supervisor.journal.buffer.failure is not None:
            raise supervisor.journal.buffer.failure
        if supervisor.state.halted is None:
            return ENDED
        if supervisor.state.halted:
            return WAITING
        if supervisor.state.draining:
            return HANDED_OVER
        assert isinstance(run.outcome, Err)  # its code no longer fits its journal
        return await self._refuse(attempt, history, run.outcome.error.message)

    async def _refuse(self, attempt: Attempt, history: History, cause: str, fix: str = _LOAD_IT) -> str:
        """Another worker may have the code. A run that has done some work waits for one, however long."""
        _log.warning("This worker cannot run %r (run %s): %s", history.info.name, attempt.run_id, cause)
        if history.calls:
            await self._engine.runs.hold_up(attempt.run_id, cause)
        if history.calls or attempt.refusals < MOST_REFUSALS:
            return UNFIT
        why = f"No worker could run {history.info.name!r}: {cause}"
        await self._engine.runs.end(history, "failed", f"{why.splitlines()[0]}\n{fix}")
        return ENDED


async def _interrupt_on(event: asyncio.Event, run: Run[Any], drain: float) -> None:
    await event.wait()
    run.interrupt(drain)
