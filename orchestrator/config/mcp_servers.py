"""The MCP servers that the configuration describes, or takes over from `.mcp.json`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from actors.values.options import suggestion
from orchestrator.config.settings import ServerSettings
from orchestrator.mcp import MCPServer
from orchestrator.mcp.config import expand


def configured_server(
    name: str, settings: ServerSettings, folder: Path, found: Mapping[str, MCPServer]
) -> MCPServer:
    """Raises ValueError. `folder` holds the configuration, and `found` is what its `.mcp.json` has."""
    used: dict[str, str] = {}

    def expanded(text: str) -> str:
        try:
            return expand(text, os.environ, used, folder.absolute())
        except ValueError as error:
            raise ValueError(f"mcp.{name}: {error}.") from None

    described = settings.command or settings.url
    if not described:
        if settings.args or settings.env or settings.cwd or settings.headers:
            raise ValueError(f"mcp.{name}: args, env, cwd and headers need a command or a url beside them.")
        if name not in found:
            near = suggestion(name, found)
            raise ValueError(
                f"mcp.{name}: give a command or a url. {folder / '.mcp.json'} has no such server.{near}"
            )
    server = MCPServer(
        name,
        expanded(settings.command or "") or None if described else found[name].address.command,
        [expanded(argument) for argument in settings.args],
        env={key: expanded(value) for key, value in settings.env.items()},
        cwd=folder.absolute() / expanded(settings.cwd or "") if settings.command or settings.cwd else None,
        url=expanded(settings.url or "") or None if described else found[name].address.url,
        headers={key: expanded(value) for key, value in settings.headers.items()},
        trusted=settings.trusted,
        timeout=settings.timeout,
        start_timeout=settings.start_timeout,
        sources=settings.sources,
        untrusted=settings.untrusted,
        targets=settings.targets,
    )
    server.address = replace(server.address, variables=used) if described else found[name].address
    return set_up_in_toml(server)


def set_up_in_toml(server: MCPServer) -> MCPServer:
    """Have its advice name the keys of orchestrator.toml, since no Python made it."""
    server.declarations = replace(server.declarations, in_toml=True)
    return server
