"""An app's entry points as an A2A agent, in the form of an ASGI application."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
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

from actors.calls.call import Call
from actors.values.keywords import checks_keywords
from orchestrator.a2a.identity.tokens import Identity
from orchestrator.a2a.keys import Keys
from orchestrator.a2a.push import Dispatcher, PushConfigs, Sender, Targets
from orchestrator.a2a.request_state import Contexts, visit_of
from orchestrator.a2a.server.card import agent_card, located
from orchestrator.a2a.server.console_host import ServerHost
from orchestrator.a2a.server.expiry import expire_for_ever
from orchestrator.a2a.server.handler import Handler
from orchestrator.a2a.server.health import Health
from orchestrator.a2a.server.jobs import CLEAN_UP_SECONDS, Jobs, Work
from orchestrator.a2a.server.middleware import Gate
from orchestrator.a2a.server.reconciler import Reconciler
from orchestrator.a2a.server.request_log import logged
from orchestrator.a2a.server.run_adapter import Runs
from orchestrator.a2a.server.sharing import sharing_routes
from orchestrator.a2a.server.streams import Streams
from orchestrator.a2a.server.submit import Intake
from orchestrator.app.main_agent import main_agent
from orchestrator.app.orchestrator import Orchestrator, engine_of, rebuild
from orchestrator.app.runner import LocalRunner
from orchestrator.config.settings import ServeSettings
from orchestrator.console.endpoints import Endpoints
from orchestrator.console.routes import api_routes, page_routes
from orchestrator.storage.backends import files_of, path_of, store_at, url_of
from orchestrator.tasks import task_store_at
from supervisors.store import Store

if TYPE_CHECKING:
    from orchestrator.cluster import Cluster


@checks_keywords("server")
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
            issuer=settings.issuer,
            audience=settings.audience,
            subjects=settings.subjects,
            claims=settings.claims,
            anyone=settings.anyone,
            approvers=settings.approvers,
            operators=settings.operators,
        )
        chosen = app.store if store is None else store_at(store)
        self._app, location = app, _location_of(chosen)
        engine = engine_of(app)
        if app.store is None:
            rebuild(app, replace(engine.spec, store=chosen))
        else:
            engine.private_files.add(files_of(chosen), engine.registry.authority.directory.values())
        if "://" not in location and location != ":memory:":
            Path(location).parent.mkdir(parents=True, exist_ok=True)
        self._keys = Keys.load(location)
        self.tasks = task_store_at(location, self._keys.page_keys)
        self._sender = sender or Sender(Targets(settings.push_allow))
        here = LocalRunner(app, agent or partial(main_agent, app), deps_for=deps)
        runs = Runs(here, cluster or here, self.identity.may_approve, self.tasks.view)
        self.skills = runs.skills
        self._work: Work = work or runs
        self._jobs = Jobs(self._work, self.tasks.progress, self.tasks.view)
        push = PushConfigs(self._keys, self._sender.targets)
        self._streams = streams = Streams()
        intake = Intake(self.tasks.progress, push, self._work, self._jobs, streams, settings.max_running)
        self._handler = Handler(self.tasks.view, intake, streams, push)
        self._duties: list[Callable[[], Coroutine[Any, Any, None]]] = []
        if work is None:
            reconciler = Reconciler(
                self.tasks.progress, self.tasks.view, app.runs.store, self._jobs, intake, cluster is not None
            )
            self._duties.append(reconciler.run)
        if settings.expire_after is not None:
            self._duties.append(
                partial(expire_for_ever, self.tasks.cleanup, self._work, settings.expire_after)
            )
        self._console = ServerHost(here, self.identity, self.tasks.view)
        self._health = Health(self.tasks.progress, filter(None, map(path_of, (chosen, app.store))))
        self._card = agent_card(self.skills, settings, self.identity.discovery_url)
        self._card_made = formatdate(usegmt=True)
        self._asgi = logged(self._routes())

    def _routes(self) -> Starlette:
        common: dict[str, Any] = {
            "context_builder": Contexts(),
            "shutdown_grace_period": self.settings.drain + CLEAN_UP_SECONDS,
        }
        protocol = [
            *api_routes(Endpoints(self._console), lambda request: visit_of(request).owner),
            *sharing_routes(self.tasks.view),
            *create_jsonrpc_routes(self._handler, "/", **common),
            # Without the SDK's mount for tenants: only the token says whose tasks these are.
            *(route for route in create_rest_routes(self._handler, **common) if isinstance(route, Route)),
        ]
        guarded = Router(protocol, redirect_slashes=False)
        routes = [
            Route("/health", self._show_health),
            Route(AGENT_CARD_WELL_KNOWN_PATH, self._show_card),
            *page_routes(),
            Mount("", Gate(guarded, self.identity.authenticate, self.settings)),
        ]
        return Starlette(routes=routes, lifespan=lambda _: self.running())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._asgi(scope, receive, send)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Opens the stores, carries unfinished tasks on, and delivers pushes. On leaving, it drains."""
        tasks = self.tasks
        async with self._app, tasks, Dispatcher(tasks.dispatch, tasks.retry, self._keys, self._sender):
            if require_durable := getattr(self._app.store, "require_durable", None):
                await require_durable()  # a Redis that could forget would refuse every run
            async for stored in tasks.progress.unfinished():
                self._jobs.start(stored)
            chores = [asyncio.create_task(duty()) for duty in self._duties]
            try:
                yield
            finally:
                for chore in chores:
                    chore.cancel()
                await asyncio.gather(self.drain(), self._console.resumer.close())
                await asyncio.gather(*chores, return_exceptions=True)

    async def drain(self) -> None:
        """Refuse new work, interrupt the runs and end the streams. Effects get `settings.drain` seconds."""
        had_work = len(self._jobs)
        await self._jobs.drain(self.settings.drain)
        if had_work:
            await asyncio.sleep(0.25)  # for the last events to reach their streams
        self._streams.close()

    async def _show_health(self, _: Request) -> Response:
        status = "draining" if self._jobs.draining else await self._health.status()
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
