"""Running today's code against a recorded run: to compare them, or to go on differently from one call."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from actors.calls.call import Call, require_call
from actors.definitions.mini_agent import ModelChoice, each_model, require_model
from actors.values.ids import CallId, dotted
from orchestrator.app.engine import Engine
from orchestrator.app.resume import CannotResume, recording_of, request_of, require_deps, with_todays_limits
from orchestrator.runs import origin as origins
from orchestrator.runs.exports import read_export
from orchestrator.runs.stored import StoredRuns
from supervisors.conversation.archived import archive_of, history_of
from supervisors.conversation.keeper import Keeper
from supervisors.event_log import EventLog
from supervisors.journal.history import History
from supervisors.pipeline import Supervisor
from supervisors.policy.authority import Authority
from supervisors.replay.archive import Archive
from supervisors.replay.divergence import Replay
from supervisors.replay.fork_recorder import ForkRecorder
from supervisors.replay.recording import Recording
from supervisors.replay.replay_recorder import ReplayRecorder
from supervisors.replay.stand_ins import NoModel, listed_tools
from supervisors.run import LocalRun, Run
from supervisors.store import GROUP_END, NotStored, StoreError
from supervisors.tree.submission import RunRequest

_INHERITED = origins.ATTENDED, origins.MAIN_AGENT, origins.PIPED, origins.SETUP, origins.SKILL_TURN


async def stored_archive(runs: StoredRuns, run_id: str) -> Archive:
    if not isinstance(run_id, str) or GROUP_END in run_id:
        raise NotStored(f"There is no run {run_id!r}. To list them: orchestrator runs")
    async with runs.opened() as store:
        return await archive_of(store, run_id)


async def replay(engine: Engine, run: str | os.PathLike[str], deps: Any, call: Call[Any] | None) -> Replay:
    if isinstance(run, os.PathLike):
        archive, history = await read_export(Path(run))
    else:
        try:
            archive = await stored_archive(engine.runs, run)
        except StoreError as error:
            hint = f"\nFor an exported file, pass Path({run!r})." if str(run).endswith(".json") else ""
            raise type(error)(f"{error}{hint}") from None
        history = await history_of(archive)
    if not history.finished:
        raise StoreError(f"The run {history.info.run_id} has not ended, so it cannot be replayed yet.")
    authority, request = _asked(engine, history, call, "replayed")
    recording = await recording_of(archive, history, authority)
    recorder = ReplayRecorder(recording)
    for name in _lost_conversations(recording):
        recorder.not_compared[f"The history of the conversation {name!r}, which has been deleted."] = None
    async with AsyncExitStack() as stack:
        wiring = replace(
            engine.wiring(stack, authority, None, deps, request.caller, history.began.origin, stored=False),
            models_for=lambda _: [NoModel()],
            tools_of=partial(listed_tools, recording),
            observers=(),
            conversations=Keeper(recorder.buffer.store),
        )
        supervisor = Supervisor(history.info.run_id, wiring, recorder)
        stack.push_async_callback(supervisor.close)
        supervisor.begin(request)
        running = LocalRun[Any](supervisor, EventLog())
        stack.push_async_callback(running.close)
        return recorder.outcome(await running.result())


@asynccontextmanager
async def forked(
    engine: Engine,
    run_id: str,
    log: EventLog | None,
    at: str | CallId,
    model: ModelChoice = None,
    deps: Any = None,
    call: Call[Any] | None = None,
    changes: Mapping[str, Any] = {},
) -> AsyncIterator[Run[Any]]:
    """`changes` go into the origin that the fork inherits."""
    require_model("fork(model=)", model)
    archive = await stored_archive(engine.runs, run_id)
    history = await history_of(archive)
    authority, request = _asked(engine, history, call, "forked")
    require_deps(history, deps)
    recording = await recording_of(archive, history, authority)
    where = dotted(at) if isinstance(at, tuple) else at
    until = next((each.position for id, each in recording.calls.items() if dotted(id) == where), None)
    if until is None:
        raise StoreError(
            f"The run {run_id} has no call {where!r}. An id is written like '0.2'.\n"
            f"To list them: orchestrator fork {run_id}"
        )
    if lost := _lost_conversations(recording):
        raise StoreError(f"The run {run_id} cannot be forked: its conversation {lost[0]!r} has been deleted.")
    new_id, first = os.urandom(16).hex(), history.began.origin
    names = list(each_model(model))
    if not all(isinstance(each, str) for each in names):
        engine.fork_models[new_id] = model  # an object may hold a key, so the store never has one
    origin = {key: first[key] for key in _INHERITED if key in first} | dict(changes)
    origin[origins.FORK] = {
        "run_id": run_id,
        "at": where,
        "models": None if new_id in engine.fork_models else names,
        "origin": origins.before_forks(first),
    }
    request = replace(request, has_deps=deps is not None, nonce=os.urandom(16).hex())
    async with AsyncExitStack() as stack:
        wiring = engine.wiring(stack, authority, log, deps, request.caller, origin, model=model)
        recorder = ForkRecorder(engine.runs.store, new_id, recording, until)
        chunk = recorder.first_chunk(request, origin, authority.directory)
        await stack.enter_async_context(engine.runs.owning(new_id, (request.call.name, request.goal, chunk)))
        yield engine.begin(stack, Supervisor(new_id, wiring, recorder), request, log, origin)


def _asked(
    engine: Engine, history: History, call: Call[Any] | None, verb: str
) -> tuple[Authority, RunRequest]:
    if call is not None:
        require_call(call)
        call.submitted = True
        engine.registry.authority_for(call, resumable=True)  # even in an app with no store
        engine.authority_for(call)
    authority = engine.authority_of(history)
    try:
        request = request_of(history, authority, call)
    except CannotResume as error:
        raise StoreError(f"The run {history.info.run_id} cannot be {verb}: {error.cause}") from None
    return authority, with_todays_limits(request, history, engine.spec.limits)


def _lost_conversations(recording: Recording) -> list[str]:
    if origins.FORK in recording.history.began.origin:
        return []  # it may have had turns in one that was never stored
    keys = {call.conversation for call in recording.calls.values() if call.conversation}
    return sorted(key.rpartition(GROUP_END)[2] for key in keys - recording.archive.conversations.keys())
