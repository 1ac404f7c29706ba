"""The console under a server, which has owners, shares and the code of its own runs."""

from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.a2a.identity.tokens import Identity
from orchestrator.app.engine import settled
from orchestrator.app.orchestrator import engine_of
from orchestrator.app.runner import LocalRunner
from orchestrator.console.access import Viewer
from orchestrator.console.host import Host
from orchestrator.console.resuming import Resume
from orchestrator.runs.origin import OWNER, is_submitted
from orchestrator.tasks import TaskNotFound, View
from supervisors.journal.history import History


class ServerHost(Host):
    served = True

    def __init__(self, here: LocalRunner, identity: Identity, view: Callable[[str], View]) -> None:
        super().__init__(here.app.runs)
        self._here, self._engine, self._identity, self._view = here, engine_of(here.app), identity, view

    def viewer(self, name: str) -> Viewer:
        return Viewer(name, name in self._identity.operators, self._identity.may_approve(name))

    async def has_task(self, viewer: Viewer, run_id: str) -> bool:
        try:
            await self._view(viewer.name).get(run_id)
        except TaskNotFound:
            return False
        return True

    def tool_named(self, history: History, name: str) -> object:
        if not _runs_here(history):
            return None
        call = self._here.call_of(history)  # the main agent's call brings tools of its own
        return (self._engine.authority_for(call) if call else self._engine.authority_of(history)).find(name)

    async def decide(
        self, history: History, item: str, action: str, text: str, by: str, arguments: Mapping[str, Any]
    ) -> None:
        if OWNER in history.began.origin:  # an edit can be checked against this app's code
            await self._engine.decide(history.info.run_id, item, action, text, by, arguments)
        else:
            await super().decide(history, item, action, text, by, arguments)

    async def cancel(self, run_id: str, by: str) -> None:
        await self._engine.cancel(run_id, by)

    def resume_for(self, history: History) -> Resume | None:
        """The server carries its tasks on anyway, but a run that is retried has outlived its task."""
        if _runs_here(history) and (history.finished or history.retries):
            return self._resume
        return super().resume_for(history)

    async def _resume(self, history: History) -> None:
        if history.finished:
            await self.runs.reopen_for_retry(history.info.run_id)
        await settled(self._here.reopen(history.info.run_id))


def _runs_here(history: History) -> bool:
    return OWNER in history.began.origin and not is_submitted(history)
