"""How a workspace runs commands: in the sandbox, without it by choice, or without it for want of one."""

from collections.abc import Sequence

from orchestrator.workspace.boundary import Boundary
from orchestrator.workspace.processes import run_process
from orchestrator.workspace.sandbox.confinement import Confinement
from orchestrator.workspace.sandbox.settings import Sandbox
from orchestrator.workspace.sandbox.system import why_no_sandbox

TURN_OFF = "workspace.sandbox = false in orchestrator.toml, or Workspace(sandbox=False) in Python"


class Shell:
    def __init__(self, boundary: Boundary, sandbox: Sandbox | bool) -> None:
        if not isinstance(sandbox, Sandbox | bool):
            raise TypeError(f"Workspace(sandbox=) takes True, False or Sandbox(...), not {sandbox!r}.")
        self.settings = Sandbox() if sandbox is True else sandbox or None
        """None if the operator has turned the sandbox off."""
        self._folder = boundary.root
        self._confinement = Confinement(boundary, self.settings) if self.settings else None

    @property
    def why_unconfined(self) -> str | None:
        """Set if the sandbox is wanted and does not work."""
        return why_no_sandbox() if self.settings else None

    @property
    def is_isolated(self) -> bool:
        """Whether a command can reach nobody else."""
        return self.settings is not None and not self.settings.network and not self.why_unconfined

    async def run(self, command: Sequence[str], timeout: float) -> tuple[int | None, str]:
        """The exit code, or None after a timeout, and all output."""
        inherited = self.settings.env if self.settings else ()
        if self._confinement is None or self.why_unconfined:
            return await run_process(command, self._folder, timeout, inherited=inherited)
        return await self._confinement.run(command, timeout)
