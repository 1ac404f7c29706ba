"""What can go wrong with an MCP server, short of an unknown outcome."""

from actors.values.extras import missing_extra

MISSING_EXTRA = missing_extra("MCP", "mcp")


class MCPError(Exception):
    """An MCP server could not be reached, or answered with an error."""


class NotSent(MCPError):
    """The connection was already gone, so the request cannot have had an effect."""


class BadServerOption(ValueError):
    def __init__(self, server: str, problem: str) -> None:
        super().__init__(f"MCP server {server!r}: {problem}.")
        self.problem = problem
