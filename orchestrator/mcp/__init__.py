"""MCP, as a client and as a server. The SDK is loaded only when a server starts."""

from orchestrator.mcp.client import MCPServer
from orchestrator.mcp.config import read_mcp_json
from orchestrator.mcp.errors import MCPError

__all__ = ["MCPError", "MCPServer", "read_mcp_json"]
