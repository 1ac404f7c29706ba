"""Tying a run to its journal, from its first start or a resume until it is put away."""

from typing import Any

import anyio
from msgspec.structs import asdict, replace

from actors.calls.call import Call
from actors.calls.limits import Limits
from actors.definitions.mini_agent import AgentSpec
from actors.values.copying import BadValue
from orchestrator.runs.origin import is_submitted
from orchestrator.runs.stored import StoredRuns
from supervisors.conversation.archived import history_of
from supervisors.journal import entries
from supervisors.journal.class_lookup import Unreadable
from supervisors.journal.history import History
from supervisors.journal.packing import Packer
from supervisors.pipeline import Supervisor
from supervisors.policy.authority import Authority
from supervisors.replay import root_call as roots
from supervisors.replay.archive import Archive, archive_from
from supervisors.replay.fork_recorder import ForkRecorder
from supervisors.replay.journal_recorder import JournalRecorder
from supervisors.replay.recording import Recording
from supervisors.replay.recovery import recover
from supervisors.store import RunActive, Store, StoreError
from supervisors.tree.submission import RunRequest


class CannotResume(StoreError):
    """This process lacks the code that a run began with."""

    def __init__(self, history: History, cause: str) -> None:
        super().__init__(f"The run {history.info.run_id} cannot be resumed: {cause}")
        self.cause = cause


async def reopened_journal(store: Store, history: History, authority: Authority) -> JournalRecorder:
    """For a caller that owns the run. One that was only submitted begins like any new run."""
    recovered = None if _only_submitted(history) else recover(history, authority)
    if fork := _fork_in(history):
        archive = archive_from(fork.archive)
        recording = await recording_of(archive, await history_of(archive), authority)
        until = 0 if history.retries else fork.until  # or a retry would meet the recorded failure again
        return ForkRecorder(store, history.info.run_id, recording, until, history, recovered)
    return JournalRecorder(store, history.info.run_id, history, recovered)


async def recording_of(archive: Archive, history: History, authority: Authority) -> Recording:
    """A fork's journal has a copy of the run that it came from, which may be a fork too."""
    earlier = None
    if fork := _fork_in(history):
        first = archive_from(fork.archive)
        earlier = await recording_of(first, await history_of(first), authority)
    return Recording(archive, history, authority, earlier)


def _fork_in(history: History) -> entries.Forked | None:
    return next((each for each in history.entries if isinstance(each, entries.Forked)), None)


async def put_away(stored: StoredRuns, supervisor: Supervisor) -> None:
    with anyio.CancelScope(shield=True):
        await supervisor.close()
        if (journal := supervisor.journal) and isinstance(journal.buffer.failure, RunActive):
            await stored.leave_outcomes(supervisor.state.run_id, journal.unrecorded)


def _only_submitted(history: History) -> bool:
    return is_submitted(history) and not history.calls


def request_of(history: History, authority: Authority, call: Call[Any] | None) -> RunRequest:
    """What the run was asked. Whatever would make it fail at once is raised, so that it stays resumable."""
    try:
        request = roots.restore(history.began, history.unpacker, authority.directory, call)
    except Unreadable as error:
        raise CannotResume(
            history, f"{error}.\nLoad the code that it began with, or pass its call again as call=."
        ) from None
    target = request.call.target
    if request.call.name != history.info.name:
        raise CannotResume(
            history, f"this is a call of {request.call.name!r}, and it was one of {history.info.name!r}."
        )
    if call is not None:  # an approval of the stored call must not pass to another
        again = roots.describe(request, {}, Packer(lambda _: None), authority.directory).call
        for part in ("arguments", "options"):
            if history.unpacker.plain(again[part]) != history.unpacker.plain(history.began.call[part]):
                raise CannotResume(history, f"its {part} are not those of this call.")
    refusal = authority.check_agent((), target) if isinstance(target, AgentSpec) else None
    found = authority.find(target) if isinstance(target, str) else target
    if refusal or found is None:
        raise CannotResume(
            history, refusal.message if refusal else f"No skill named {target!r} is registered."
        )
    try:
        if not _only_submitted(history):  # admission refuses that one, as it would any new call
            found.signature.accept(request.call.args, request.call.kwargs)
    except BadValue as error:
        raise CannotResume(history, f"the code has changed. {error}") from None
    return request


def require_deps(history: History, deps: Any) -> None:
    if history.began.has_deps and deps is None:
        raise StoreError(
            f"The run {history.info.run_id} began with deps, which the store does not keep.\n"
            "Pass them again as deps=."
        )


def with_todays_limits(request: RunRequest, history: History, app: Limits) -> RunRequest:
    """The app's limits of today, where the run had the app's, and then those of its retries."""
    try:
        today = {name: getattr(app, name) for name in history.began.inherited}
        given = {name: value for retry in history.retries for name, value in retry.limits.items()}
        given = {name: history.unpacker.value(value) for name, value in given.items()}
        limits = Limits(**asdict(request.limits) | today | given)
    except (Unreadable, AttributeError, TypeError, ValueError) as error:
        raise entries.damaged(error) from None
    call = request.call
    if (own := call.opts.limits) is not None:
        call = call.options()
        raised = {name: value for name, value in given.items() if getattr(own, name) is not None}
        call.opts, call.submitted = replace(call.opts, limits=replace(own, **raised)), True
    return replace(request, call=call, limits=limits)
