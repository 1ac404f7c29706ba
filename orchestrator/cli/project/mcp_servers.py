"""Which MCP servers a command may start. One that was merely found needs the operator's word."""

import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from actors.values.options import suggestion
from orchestrator import MCPServer, read_mcp_json
from orchestrator.cli.errors import WrongUsage
from orchestrator.config.mcp_servers import configured_server, set_up_in_toml
from orchestrator.config.settings import ServerSettings
from orchestrator.live.views import write
from orchestrator.runs.text import inert


class Servers:
    def __init__(self, project: Path, configured: Mapping[str, ServerSettings], home: Path) -> None:
        """`project` may hold a `.mcp.json`, and `home` is the configuration's folder."""
        self.file = project / ".mcp.json"
        found, self.problems = _servers_in(self.file)
        # A configuration kept elsewhere vouches for no project's file.
        beside, flaws = (found, self.problems) if home.samefile(project) else _servers_in(home / ".mcp.json")
        try:
            self.configured = {n: configured_server(n, each, home, beside) for n, each in configured.items()}
        except ValueError as error:
            raise WrongUsage("\n".join([str(error), *flaws])) from None
        self.left_out = {name: server for name, server in found.items() if name not in configured}
        self.enabled: dict[str, MCPServer] = {}
        """By flag or at the prompt, which also grants their tools."""

    @property
    def usable(self) -> dict[str, MCPServer]:
        return self.configured | self.enabled

    def enable(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.left_out:
                self.enabled[name] = self.left_out.pop(name)
            elif name in self.configured:  # a table that only sets its options must not undo the flag's grant
                self.enabled[name] = self.configured[name]
            elif name not in self.enabled:
                why = f"{self.file} has no server {name!r}.{suggestion(name, self.left_out)}"
                raise WrongUsage("\n".join([why, *self.problems]))

    def ask(self) -> None:
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return
        for name, server in list(self.left_out.items()):
            write(
                sys.stderr, inert(f"{self.file} has the MCP server {name!r}, which {server.summary}") + "\n"
            )
            write(sys.stderr, "Enable it for this run, and let the main agent and skills use it? [y/N] ")
            if sys.stdin.readline().strip().lower() in ("y", "yes"):
                self.enable([name])


def _servers_in(file: Path) -> tuple[dict[str, MCPServer], list[str]]:
    servers, problems = read_mcp_json(file) if file.exists() else ([], [])
    return {server.server_name: set_up_in_toml(server) for server in servers}, problems


def enabling_flag(name: str) -> str:
    return f"--enable-mcp {shlex.quote(name)}"
