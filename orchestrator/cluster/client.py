"""Submitting runs to workers, and following them."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, TypeVar, Unpack

import msgspec
from msgspec.structs import replace
from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from temporalio.service import TLSConfig

from actors.calls.call import Call
from actors.calls.limits import Limits
from actors.calls.result import Result
from actors.values.keywords import checks_keywords
from orchestrator.app.engine import RunOptions, settled
from orchestrator.app.orchestrator import Orchestrator, engine_of
from orchestrator.runs import origin as origins
from orchestrator.runs.journal_run import JournalRun
from orchestrator.runs.stored import require_retriable
from orchestrator.storage.redis.runs import RedisStore
from orchestrator.temporal import wake_workers
from orchestrator.temporal.client import ClusterError, Placement, Temporal
from supervisors.journal import entries
from supervisors.journal.class_lookup import Unreadable
from supervisors.journal.unpacking import Unpacker
from supervisors.policy.authority import Directory
from supervisors.replay import root_call as roots
from supervisors.replay.journal_recorder import JournalRecorder
from supervisors.run import Run
from supervisors.store import UNFINISHED
from supervisors.telemetry import conventions
from supervisors.tree.submission import RunRequest

T = TypeVar("T")


@checks_keywords("cluster")
class Cluster:
    """An app whose runs are carried out by workers. Decide and cancel through the app, as ever.

    Temporal's settings that are not given come from its own variables. A worker counts as dead after
    `heartbeat_timeout` seconds of silence, and a run fails once `max_deaths` workers have died with it.
    A longer timeout, up to 30 s, means fewer heartbeats and so less load on Temporal.
    """

    def __init__(
        self,
        app: Orchestrator,
        address: str | None = None,
        *,
        namespace: str | None = None,
        task_queue: str | None = None,
        tls: bool | TLSConfig | None = None,
        api_key: str | None = None,
        heartbeat_timeout: float = 6.0,
        max_deaths: int = 5,
    ) -> None:
        if not isinstance(app.store, RedisStore):
            raise ValueError(
                "A cluster needs a store that every machine reaches. "
                'Pass --store redis://HOST:PORT, or Orchestrator(store="redis://HOST:PORT").'
            )
        if not 3 <= heartbeat_timeout <= 3600 or not isinstance(max_deaths, int) or max_deaths < 1:
            raise ValueError(
                "heartbeat_timeout= takes 3 to 3600 seconds, and max_deaths= a whole number from 1."
            )
        self.app, self.store, self._engine = app, app.store, engine_of(app)
        self.temporal = at = Temporal(address, namespace, task_queue, tls, api_key)
        app.runs.wake = partial(wake_workers, temporal=at)  # in place of each run's own address
        self._place = Placement(at.address, at.namespace, at.task_queue, float(heartbeat_timeout), max_deaths)

    async def submit(self, call: Call[Any], **options: Unpack[RunOptions]) -> str:
        """Hand a run over and give its id. From then on it needs nothing from this process."""
        run_id, request = self._engine.request(call, **options)
        if options.get("deps") is not None:
            raise TypeError(
                "deps= cannot travel to another process. Pass it there: Worker(cluster, deps=...)"
            )
        placed = msgspec.to_builtins(self._place) | origins.rules_of(self._engine.registry.authority.policy)
        origin = {**(options.get("origin") or {}), origins.CLUSTER: placed}
        await self.temporal.client()  # first, so that a wrong address leaves no run behind
        with self._traced(request, run_id) as request:
            directory = self._engine.authority_for(call).directory
            first = JournalRecorder(self.store, run_id).first_chunk(request, origin, directory)
            _require_readable(first, run_id, call, directory)
            async with self.app.runs.owning(run_id, (call.name, request.goal, first)):
                pass
            try:
                await self.temporal.wake(run_id, self._place)
            except ClusterError as error:
                raise ClusterError(
                    f"{error}\nIt is in the store. Resume it to try again, or cancel it."
                ) from None
        return run_id

    @contextmanager
    def _traced(self, request: RunRequest, run_id: str) -> Iterator[RunRequest]:
        """The request with this span as its parent, so that every attempt joins one trace."""
        wire, carrier = TraceContextTextMapPropagator(), dict[str, str]()
        remote = request.caller.traceparent
        with trace.get_tracer(
            conventions.SCOPE, tracer_provider=self._engine.spec.tracer_provider
        ).start_as_current_span(
            f"submit {request.call.name[:200]}",
            wire.extract({"traceparent": remote}) if remote else None,
            trace.SpanKind.PRODUCER,
            {"orchestrator.run_id": run_id},
            record_exception=False,
        ):
            wire.inject(carrier)
            yield replace(
                request, caller=replace(request.caller, traceparent=carrier.get("traceparent", remote))
            )

    async def run(self, call: Call[T], **options: Unpack[RunOptions]) -> Result[T]:
        """As `app.run`, but if this process stops waiting the run goes on."""
        return await settled(self.start(call, **options))

    @asynccontextmanager
    async def start(self, call: Call[T], **options: Unpack[RunOptions]) -> AsyncIterator[Run[T]]:
        """As `app.start`, but leaving the block only stops the watching."""
        async with (
            self.app.runs.opened(),
            self._followed(await self.submit(call, **options), self._place) as run,
        ):
            yield run

    async def resume(self, run_id: str) -> Result[Any]:
        """Wait until a submitted run ends, or waits for a person."""
        return await settled(self.reopen(run_id))

    async def retry(self, run_id: str, *, limits: Limits | None = None) -> Result[Any]:
        """As `app.retry`: workers carry on a run that ended `failed`, `timed_out` or refused by a limit.

        A worker's own limits still hold. Raises `StoreError` for any other run.
        """
        return await settled(self.reopen(run_id, retry=limits or Limits()))

    @asynccontextmanager
    async def reopen(self, run_id: str, *, retry: Limits | None = None) -> AsyncIterator[Run[Any]]:
        """`resume`, with a run to watch. One that Temporal has lost or never had is handed to it again.

        With `retry`, it is `retry` under those limits.
        """
        async with self.app.runs.opened():
            history = await self.app.runs.history(run_id)
            place = Placement.of(history)
            if retry is not None:
                require_retriable(history, retry)
                await self.temporal.client(place.namespace)  # first, so that a wrong address changes nothing
                await self._mark_retried(run_id, retry)
                await self.app.runs.catch_up(history)
            if not history.finished:
                await self.temporal.wake(run_id, place)
            async with self._followed(run_id, place) as run:
                yield run

    async def _mark_retried(self, run_id: str, limits: Limits) -> None:
        """A run's end can be read a moment before its worker lets go of it."""
        while (info := await self.store.info(run_id)).active and info.status not in UNFINISHED:
            await asyncio.sleep(0.05)
        await self.app.runs.reopen_for_retry(run_id, limits)

    def _followed(self, run_id: str, place: Placement) -> AbstractAsyncContextManager[Run[Any]]:
        dropped = partial(self.temporal.has_dropped, run_id, place)
        return JournalRun.followed(run_id, self.app.runs, partial(self.store.extent, run_id), dropped)


def _require_readable(chunk: bytes, run_id: str, call: Call[Any], directory: Directory) -> None:
    """A worker has only the journal to make the call from."""
    unpacker = Unpacker(run_id)
    for entry in entries.decode([chunk]):
        if isinstance(entry, entries.Definition):
            unpacker.define(entry)
        elif isinstance(entry, entries.Began):
            try:
                remade = call if entry.origin.get(origins.MAIN_AGENT) else None
                roots.restore(entry, unpacker, directory, remade)
            except Unreadable as error:
                raise TypeError(
                    f"This call of {call.name!r} cannot travel to a worker: {error}.\n"
                    "Pass plain data as arguments and shared values, and a model by its name. "
                    "Give secrets and live objects to the workers: Worker(cluster, deps=...)"
                ) from None
