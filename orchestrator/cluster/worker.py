"""A worker: Temporal's pollers and heartbeats in a thread, and the runs on the caller's event loop."""

import asyncio
import concurrent.futures
import logging
import math
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

import temporalio.worker
from temporalio import activity
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from actors.calls.call import Call
from actors.values.keywords import checks_keywords
from orchestrator.app.main_agent import main_agent
from orchestrator.app.runner import LocalRunner
from orchestrator.cluster.attempts import Attempts
from orchestrator.cluster.client import Cluster
from orchestrator.temporal.workflow import ACTIVITY, HELD_UP, Attempt, RunWorkflow

HEARTBEAT = 1.0
# Each heartbeat is a write to Temporal's database, and most of what a run in progress costs it. So an
# attempt sends only this many in each timeout, but enough to hear soon that Temporal has given it up.
_BEATS_PER_TIMEOUT, _LONGEST_BEAT = 3, 10.0
# A skill that blocks the event loop for a while is no death. One that never lets go of it is.
LONGEST_BLOCK = 60.0
_CLEAN_UP = 10.0
_log = logging.getLogger("orchestrator.cluster")


@checks_keywords("worker")
class Worker:
    """Carries out the runs of a cluster's task queue, up to `max_runs` at once.

    `deps` goes to every run, except that `deps_for(owner)` makes those of an A2A task. `agent` gives the main
    agent for a goal. When the worker stops, effects in flight get `drain` seconds to finish.
    """

    def __init__(
        self,
        cluster: Cluster,
        *,
        deps: Any = None,
        deps_for: Callable[[str], Any] | None = None,
        agent: Callable[[str], Call[Any]] | None = None,
        max_runs: int = 100,
        drain: float = 20.0,
    ) -> None:
        if max_runs < 1 or not 0 <= drain < math.inf:
            raise ValueError("max_runs= takes a whole number from 1, and drain= seconds from 0.")
        self._cluster, self._max_runs, self._drain = cluster, max_runs, drain
        runner = LocalRunner(cluster.app, agent or partial(main_agent, cluster.app), deps, deps_for)
        self._attempts = Attempts(cluster, runner, drain)
        self._stopping = concurrent.futures.Future[None]()
        self._loop_seen = 0.0

    def stop(self) -> None:
        """Take no more runs, and hand over those in progress. Call it on the worker's event loop."""
        self._attempts.leaving.set()
        if not self._stopping.done():
            self._stopping.set_result(None)

    async def run(self, ready: Callable[[], None] = lambda: None) -> None:
        """Work until `stop` is called or this is cancelled. `ready` is called once it is connected."""
        async with self._cluster.app:
            await self._cluster.store.require_durable()
            await self._cluster.temporal.client()
            self._loop, self._loop_seen = asyncio.get_running_loop(), time.monotonic()
            # Not the default executor, which the runs need and which Python waits for at exit.
            with concurrent.futures.ThreadPoolExecutor(1, "orchestrator-temporal") as thread:
                polling = self._loop.run_in_executor(thread, lambda: asyncio.run(self._poll()))
                try:
                    ready()
                    while not polling.done():
                        self._loop_seen = time.monotonic()
                        await asyncio.wait([polling], timeout=HEARTBEAT)
                finally:
                    self.stop()
                    await asyncio.shield(polling)

    async def _poll(self) -> None:
        at, one = self._cluster.temporal, temporalio.worker.PollerBehaviorSimpleMaximum(1)
        # Importing the workflow's module would import the package around it, which the sandbox cannot hold.
        restrictions = SandboxRestrictions.default.with_passthrough_modules("orchestrator")
        worker = temporalio.worker.Worker(
            await at.client(),
            task_queue=at.task_queue,
            workflows=[RunWorkflow],
            activities=[self._attempt],
            workflow_runner=SandboxedWorkflowRunner(restrictions=restrictions),
            max_concurrent_activities=self._max_runs,
            # Each cached workflow and open poll of a worker that has died is one more timeout to sit out.
            max_cached_workflows=0,
            workflow_task_poller_behavior=one,
            activity_task_poller_behavior=one,
            disable_eager_activity_execution=True,
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT),
            graceful_shutdown_timeout=timedelta(seconds=self._drain + _CLEAN_UP),
        )
        running = asyncio.create_task(worker.run())
        stopping = asyncio.shield(asyncio.wrap_future(self._stopping))
        await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
        if not running.done():
            await worker.shutdown()
        await running

    @activity.defn(name=ACTIVITY)
    async def _attempt(self, attempt: Attempt) -> str:
        if self._is_stuck():
            return HELD_UP
        given_up = asyncio.Event()
        beat = min(attempt.heartbeat_timeout / _BEATS_PER_TIMEOUT, _LONGEST_BEAT)
        outcome = asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(self._attempts.make(attempt, given_up), self._loop)
        )
        # Even an attempt that Temporal has given up is waited for, since it may have outcomes to record.
        while not outcome.done() and not self._loop.is_closed():
            try:
                await asyncio.wait([outcome], timeout=beat)
            except asyncio.CancelledError:
                _log.warning(
                    "Temporal has given up this attempt at run %s, so it is handed over.", attempt.run_id
                )
                self._loop.call_soon_threadsafe(given_up.set)
            if self._is_stuck():
                self._cluster.store.stop_renewing(attempt.run_id)
                self._loop.call_soon_threadsafe(given_up.set)
            elif not outcome.done():
                activity.heartbeat()
        return outcome.result() if outcome.done() else HELD_UP

    def _is_stuck(self) -> bool:
        return time.monotonic() - self._loop_seen > LONGEST_BLOCK
