"""The Orchestrator: a registry and its settings, from which runs start."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from actors.calls.call import Call, require_call
from actors.calls.limits import ROOT_LIMITS, Limits
from actors.calls.result import Result
from actors.definitions.mini_agent import ModelChoice, each_model, require_model
from actors.definitions.skill import Skill, Uses, WithTools, definition_of, read_uses
from actors.values.ids import CallId
from actors.values.keywords import checks_keywords
from actors.values.options import require_type
from orchestrator.app.connections import ConnectionsByLoop
from orchestrator.app.engine import Engine, ResumeOptions, RunOptions, settled
from orchestrator.app.misspellings import require_no_misspelling
from orchestrator.app.overrides import Overrides, StandIns
from orchestrator.app.run_sync import run_blocking
from orchestrator.app.spec import AppSpec
from orchestrator.models import ProviderModel
from orchestrator.storage.backends import store_at
from supervisors.event_log import EventLog
from supervisors.middleware import Middleware, read_middleware
from supervisors.policy.policy import Policy
from supervisors.policy.routes import blocked_route_warning
from supervisors.replay.divergence import Replay
from supervisors.run import Run
from supervisors.store import Store

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

    from orchestrator.check.report import CheckReport
    from orchestrator.runs.conversations import StoredConversations
    from orchestrator.runs.stored import StoredRuns

T = TypeVar("T")


def _loaded(choice: ModelChoice) -> ModelChoice:
    """So that a mistake in a name shows when the app is made."""
    models = [ProviderModel(each) if isinstance(each, str) else each for each in each_model(choice)]
    return tuple(models) if len(models) > 1 else next(iter(models), None)


@checks_keywords("app")
class Orchestrator:
    """An app: a set of skills and tools, and the settings that its runs share.

        app = Orchestrator([research], model="anthropic:MODEL", store="runs.db")
        result = await app.run(research("tides"), goal="Explain the tides")

    One app serves any number of runs at once. `async with app` keeps connections open between them.

    Args:
        skills: The entry points. All that their `uses` lead to is registered too.
        model: The default for MiniAgents: a `Model`, or a name as `ProviderModel` takes it.
            A list is a fallback order.
        limits: The default bounds of each run.
        policy: The operator's grants, bans and approvals.
        store: A SQLite path or a Redis URL. Resuming and waiting for people need one.
        middleware: `Middleware` instances to run around calls and model requests.
        tracer_provider: OpenTelemetry's, in place of the global one. So is `meter_provider`.

    Warns with `BlockedRouteWarning` if a skill's `uses` leads to a tool that it may not cause.
    """

    def __init__(
        self,
        skills: Uses = (),
        *,
        model: ModelChoice = None,
        limits: Limits | None = None,
        policy: Policy | None = None,
        store: str | PathLike[str] | Store | None = None,
        middleware: Iterable[Middleware] = (),
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        require_model("Orchestrator(model=)", model)
        require_type("Orchestrator(limits=)", limits, Limits)
        require_type("Orchestrator(policy=)", policy, Policy)
        given = [definition_of(use.skill if isinstance(use, WithTools) else use) for use in read_uses(skills)]
        spec = AppSpec(
            definitions=tuple(given),
            policy=policy or Policy(),
            model=_loaded(model),
            limits=ROOT_LIMITS.overridden_by(limits),
            ceiling=limits or Limits(),
            store=None if store is None else store_at(store),
            middleware=read_middleware(middleware),
            tracer_provider=tracer_provider,
            meter_provider=meter_provider,
        )
        self._connections, self._overrides = ConnectionsByLoop(), Overrides()
        self._engine = Engine(spec, self._connections, self._overrides)
        require_no_misspelling(spec.policy, self._engine.registry.authority.directory)
        if warning := blocked_route_warning(self._engine.registry.authority):
            warnings.warn(warning, stacklevel=3)  # 2 is checks_keywords

    @property
    def entry_points(self) -> Mapping[str, Skill[..., Any]]:
        """The skills that the app was given, by name."""
        return self._engine.registry.entry_points

    @property
    def model(self) -> ModelChoice:
        """The model of MiniAgents that name none, if the app has one."""
        return self._engine.spec.model

    @property
    def limits(self) -> Limits:
        """The default bounds of each run."""
        return self._engine.spec.limits

    @property
    def store(self) -> Store | None:
        """Where runs are recorded, or None if they are not."""
        return self._engine.spec.store

    @property
    def runs(self) -> StoredRuns:
        """The store's runs: list them, read one's history, prune old ones."""
        return self._engine.runs

    @property
    def conversations(self) -> StoredConversations:
        """The store's conversations: `get` one's messages, `list` them, `delete` one."""
        return self._engine.conversations

    async def run(self, call: Call[T], **options: Unpack[RunOptions]) -> Result[T]:
        """Run a call to its end. A skill that fails gives an `Err`; nothing of it is raised here.

        If only waits for people remain, the run is suspended and the status is `needs_input`.
        Cancelling the task that awaits this interrupts a stored run, which can then be resumed.

        Args:
            goal: What the run is for, in words. Every call can read it.
            constraints: Rules in words that bind every call.
            shared: The first entries of the read-only snapshot.
            limits: Bounds on this run.
            deps: What tools get as their `Deps[...]` parameter. It is never stored.
            run_id: An id of your own choice for the run.
            origin: Data to store with the run.
            caller: The `RemoteCaller`, if an agent in another process asked for it.
        """
        return await settled(self._engine.started(call, None, **options))

    def run_sync(self, call: Call[T], **options: Unpack[RunOptions]) -> Result[T]:
        """`run`, for code with no event loop. Ctrl-C cancels the run."""
        require_call(call)
        return run_blocking(settled(self._engine.started(call, None, **options), interrupts=False))

    def start(self, call: Call[T], **options: Unpack[RunOptions]) -> AbstractAsyncContextManager[Run[T]]:
        """Start a run and watch it. Leaving the block cancels it, or suspends it if it waits for people.

        It takes the options of `run`.

            async with app.start(research("tides")) as run:
                async for event in run.events():
                    print(event)
        """
        return self._engine.started(call, EventLog(), **options)

    async def resume(self, run_id: str, **options: Unpack[ResumeOptions]) -> Result[Any]:
        """Carry a stored run on, or give its result if it has ended. Pass its `deps` again.

        Finished calls return their recorded results. `call` gives the root call, where the store cannot
        rebuild it. Raises `RunActive` if a live process has the run, and `StoreError` if there is no such
        run.
        """
        return await settled(self._engine.reopened(run_id, None, **options))

    async def retry(
        self, run_id: str, *, limits: Limits | None = None, **options: Unpack[ResumeOptions]
    ) -> Result[Any]:
        """Carry on a stored run that ended `failed`, `timed_out` or refused by a limit.

        Calls that were `ok` return their recorded results, and the others run again. An effect of unknown
        outcome goes to a person, and a rejection stands. Usage continues, under `limits` and the app's own
        limits of today. A MiniAgent goes on from its last turn, with `max_turns` anew.
        Raises `StoreError` for any other run.
        """
        return await settled(self._engine.reopened(run_id, None, retry=limits or Limits(), **options))

    def reopen(self, run_id: str, **options: Unpack[ResumeOptions]) -> AbstractAsyncContextManager[Run[Any]]:
        """`resume`, with a run to watch as from `start`."""
        return self._engine.reopened(run_id, EventLog(), **options)

    async def replay(
        self, run_id: str | PathLike[str], *, deps: Any = None, call: Call[Any] | None = None
    ) -> Replay:
        """Run today's code against a run that has ended, or against the `Path` of an exported one.

        Skills run. Tools' results, model replies and people's decisions come from the record, so no key is
        needed, and nothing is contacted or stored. `call` gives the root call, where the store cannot rebuild
        it, or a root MiniAgent as it is today. Raises `StoreError` if the record is missing or damaged.

            replay = await app.replay(Path("tests/runs/refund.json"))
            assert replay.same, replay.divergence

        Prompts are compared by a digest of the instructions, project rules and tools. `not_compared` names
        what the record lacks. Timeouts and restarts take no time, but a skill's own `asyncio.sleep` does.
        Middleware runs around skills and agents only, since recorded results have been through it already.
        An exported file is refused if its journal was edited.
        """
        from orchestrator.app.replaying import replay

        return await replay(self._engine, run_id, deps, call)

    async def fork(
        self,
        run_id: str,
        at: str | CallId,
        *,
        model: ModelChoice = None,
        deps: Any = None,
        call: Call[Any] | None = None,
    ) -> Result[Any]:
        """Start a new stored run that takes this one's record up to the call `at`, and is live from there.

        `at` is a call's id, such as "0.2". `model` replaces that of every MiniAgent. An effect that the first
        run made returns its recorded result, and any other waits for approval. No conversation is added to.
        Raises `StoreError` if there is no such run or call.
        """
        from orchestrator.app.replaying import forked

        return await settled(forked(self._engine, run_id, None, at, model, deps, call))

    async def export(self, run_id: str, file: str | PathLike[str]) -> None:
        """Write a run to one new file for `replay`. It holds the run's data, so only its owner can read it.

        Raises `StoreError` if there is no such run, or the file exists or cannot be written.
        """
        from orchestrator.app.replaying import stored_archive
        from orchestrator.runs.exports import write_export

        write_export(await stored_archive(self.runs, run_id), Path(file))

    async def approve(
        self, run_id: str, id: str, *, arguments: Mapping[str, Any] | None = None, by: str | None = None
    ) -> None:
        """Let a held call run. A live run goes on by itself, and a suspended one when it is resumed.

        `id` is that of a `Pending`, and `by` names the person for the record. `arguments` replaces some of
        the call's, by name. If they do not fit or the policy denies them, this raises `ValueError` and the
        item still waits.

        A masked value that is sent back unchanged keeps its secret, and a changed value with `***` in it is
        refused. The edit holds after a restart or a resume. Python code that made the call still sees the
        original in `result.call`.
        """
        await self._engine.decide(run_id, id, "approve", "", by, arguments)

    async def reject(self, run_id: str, id: str, reason: str = "", *, by: str | None = None) -> None:
        """Refuse the pending item `id`, so that its call does not run.

        `reason` goes into the call's error, and `by` names the person for the record.
        """
        await self._engine.decide(run_id, id, "reject", reason, by)

    async def answer(self, run_id: str, id: str, text: str, *, by: str | None = None) -> None:
        """Answer a question, or give the result of an effect that did happen."""
        await self._engine.decide(run_id, id, "answer", text, by)

    async def cancel(self, run_id: str, *, by: str | None = None) -> None:
        """End a run for good, whether it is live, here or in another process, or stored."""
        await self._engine.cancel(run_id, by)

    def check(self) -> CheckReport:
        """What `orchestrator check --json` gives for this app's skills, tools and policy. Nothing runs.

        Its `problems` and `routes` say what is blocked, and `influence` where untrusted text meets an effect.
        """
        from orchestrator.check.report import report_on

        return report_on(engine_of(self).registry.authority, self.entry_points)

    async def __aenter__(self) -> Self:
        """Keep connections open between runs."""
        self._connections.open(self.store)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connections.close()

    def override(self, *, model: ModelChoice = None, tools: StandIns = ()) -> AbstractContextManager[None]:
        """For tests: runs that start in this block use this model for every MiniAgent, and these tools.

        `tools` maps a tool or its name to a function, or lists tools named like those they replace.
        """
        return self._overrides.applied(self._engine.registry.authority, model, tools)


def engine_of(app: Orchestrator) -> Engine:
    """The one way in for the command line, the servers and the cluster."""
    return app._engine


def rebuild(app: Orchestrator, spec: AppSpec) -> Engine:
    """Give an app a new engine before it has stored runs.

    The app stays the same object, so that code which holds it cannot get round the new policy.
    """
    app._engine = Engine(spec, app._connections, app._overrides)
    return app._engine
