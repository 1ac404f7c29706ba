"""An app's entry points as an A2A agent, in the form of an ASGI application."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from email.utils import formatdate
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.utils import telemetry
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.types import Receive, Scope, Send

from actors.call import Call
from orchestrator.a2a.card import agent_card, located
from orchestrator.a2a.gate import Contexts, Gate
from orchestrator.a2a.handler import Handler
from orchestrator.a2a.identity import Identity
from orchestrator.a2a.intake import Intake
from orchestrator.a2a.jobs import CLEAN_UP_SECONDS, Jobs, Work
from orchestrator.a2a.push import Dispatcher, PushConfigs, Sender, Targets
from orchestrator.a2a.runs import Runs
from orchestrator.a2a.secrets import Keys
from orchestrator.a2a.sharing import sharing_routes
from orchestrator.a2a.streams import Streams
from orchestrator.app import Orchestrator, engine_of
from orchestrator.config.settings import ServeSettings
from orchestrator.main_agent import main_agent
from orchestrator.runners import LocalRunner
from orchestrator.stores import path_of, store_at, url_of
from orchestrator.tasks import task_store_at
from supervisors.store import Store, StoreError

if TYPE_CHECKING:
    from orchestrator.cluster import Cluster

SWEEP_SECONDS = 60
ADOPT_SECONDS = 10
HEALTH_SECONDS = 2
_log = logging.getLogger("orchestrator.a2a")


class A2AServer:
    """Serve it with any ASGI server that runs lifespans. Mounted in another app, it needs `running()`.

    Tasks go in `store` and runs in the app's; either stands in for the other. `deps` gives a run's `deps` for
    its owner, and may be async. `agent` gives the call for plain text. `work` replaces running the app here.
    With a `cluster` of the app, its workers do the running, and make the `deps`.
    """

    def __init__(
        self,
        app: Orchestrator,
        store: str | os.PathLike[str] | None = None,
        settings: ServeSettings | None = None,
        *,
        deps: Callable[[str], Any] | None = None,
        agent: Callable[[str], Call[Any]] | None = None,
        identity: Identity | None = None,
        sender: Sender | None = None,
        work: Work | None = None,
        cluster: "Cluster | None" = None,
    ) -> None:
        if os.environ.get(telemetry.ENABLED_ENV_VAR, "").lower() != "true":
            telemetry.disable_tracing()  # for a program that imported the SDK before us
        self.settings = settings = settings or ServeSettings()
        self.identity = identity or Identity.from_environment(
            issuer=settings.issuer, audience=settings.audience, approvers=settings.approvers
        )
        chosen = app.store if store is None else store_at(store)
        self._app, location = app, _location_of(chosen)
        engine_of(app).store = app.store or chosen
        if "://" not in location and location != ":memory:":
            Path(location).parent.mkdir(parents=True, exist_ok=True)
        self._keys = Keys.load(location)
        self.tasks = task_store_at(location, self._keys.page_keys)
        self._sender = sender or Sender(Targets(settings.push_allow))
        here = LocalRunner(app, agent or partial(main_agent, app), deps_for=deps)
        runs = Runs(here, cluster or here, self.identity.may_approve)
        self.skills, self._clustered = runs.skills, cluster is not None
        self._work: Work = work or runs
        self._jobs = Jobs(self._work, self.tasks.progress, self.tasks.view)
        push = PushConfigs(self._keys, self._sender.targets)
        self._streams = streams = Streams()
        intake = Intake(self.tasks.progress, push, self._work, self._jobs, streams, settings.max_running)
        self._handler = Handler(self.tasks.view, intake, streams, push)
        self._card = agent_card(self.skills, settings, self.identity.discovery_url)
        self._card_made = formatdate(usegmt=True)
        self._asgi = self._routes()

    def _routes(self) -> Starlette:
        common: dict[str, Any] = {
            "context_builder": Contexts(),
            "shutdown_grace_period": self.settings.drain + CLEAN_UP_SECONDS,
        }
        protocol = [
            *sharing_routes(self.tasks.view),
            *create_jsonrpc_routes(self._handler, "/", **common),
            # Without the SDK's mount for tenants: only the token says whose tasks these are.
            *(route for route in create_rest_routes(self._handler, **common) if isinstance(route, Route)),
        ]
        guarded = Router(protocol, redirect_slashes=False)
        routes = [
            Route("/health", self._health),
            Route(AGENT_CARD_WELL_KNOWN_PATH, self._show_card),
            Mount("", Gate(guarded, self.identity.authenticate, self.settings)),
        ]
        return Starlette(routes=routes, lifespan=lambda _: self.running())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._asgi(scope, receive, send)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Opens the stores, carries unfinished tasks on, delivers pushes and expires tasks. Then drains."""
        tasks = self.tasks
        async with self._app, tasks, Dispatcher(tasks.dispatch, tasks.retry, self._keys, self._sender):
            async for stored in tasks.progress.unfinished():
                self._jobs.start(stored)
            duties = [self._sweep_for_ever(), *([self._adopt_for_ever()] if self._clustered else [])]
            chores = list(map(asyncio.create_task, duties))
            try:
                yield
            finally:
                for chore in chores:
                    chore.cancel()
                await self.drain()
                await asyncio.wait(chores)

    async def drain(self) -> None:
        """Refuse new work, wait up to `settings.drain` seconds, put the rest away, end the streams."""
        had_work = len(self._jobs)
        await self._jobs.drain(0 if self._jobs.draining else self.settings.drain)
        if had_work:
            await asyncio.sleep(0.25)  # for the last events to reach their streams
        self._streams.close()

    async def _sweep_for_ever(self) -> None:
        cleanup, age = self.tasks.cleanup, self.settings.expire_after
        while True:
            try:
                while expired := await cleanup.expire(age):
                    gone = [task_id for task_id in expired if await self._deleted(task_id)]
                    if not gone:
                        break
                    await cleanup.forget(gone)
            except StoreError as error:
                _log.warning("Old tasks cannot be removed now: %s", error)
            await asyncio.sleep(min(SWEEP_SECONDS, age))

    async def _adopt_for_ever(self) -> None:
        """Workers go on when a task's server dies, so any server reports a run that has come to rest."""
        while True:
            await asyncio.sleep(ADOPT_SECONDS)
            with suppress(StoreError):
                async for stored in self.tasks.progress.unfinished():
                    with suppress(StoreError):  # its run may not have been submitted yet
                        history = await self._app.runs.history(stored.id)
                        if (history.finished or history.parked) and not self._jobs.draining:
                            self._jobs.ensure(stored)

    async def _deleted(self, task_id: str) -> bool:
        try:
            await self._work.delete(task_id)
        except StoreError as error:
            _log.warning("The run of the expired task %s stays for now: %s", task_id, error)
            return False
        return True

    async def _health(self, _: Request) -> Response:
        status = "draining" if self._jobs.draining else "ok"
        try:
            async with asyncio.timeout(HEALTH_SECONDS):
                await self.tasks.progress.running("health")
        except (StoreError, TimeoutError):
            status = "store unreachable"
        return JSONResponse({"status": status}, 200 if status == "ok" else 503)

    async def _show_card(self, request: Request) -> Response:
        reached = str(request.url.replace(query="")).removesuffix(AGENT_CARD_WELL_KNOWN_PATH)
        card = located(self._card, self.settings.url or reached)
        (route,) = create_agent_card_routes(card, cache_control="private, max-age=300")
        response: Response = await route.endpoint(request)
        response.headers["Last-Modified"] = self._card_made
        return response


def _location_of(store: Store | None) -> str:
    if hasattr(store, "path"):
        return str(path_of(store) or ":memory:")
    if url := url_of(store):
        return url
    raise ValueError('Tasks need a SQLite or Redis store. Pass A2AServer(app, store="runs.db").')
