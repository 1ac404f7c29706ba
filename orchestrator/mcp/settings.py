"""What a connection and its tools read of an `MCPServer`."""

from typing import Protocol

from orchestrator.mcp.address import Address
from orchestrator.mcp.declarations import Declarations


class ServerOptions(Protocol):
    server_name: str
    address: Address
    trusted: bool
    timeout: float
    start_timeout: float
    sources: dict[str, str]
    declarations: Declarations

    def report(self, mistakes: list[str]) -> None: ...

    @property
    def prefix(self) -> str: ...

    @property
    def summary(self) -> str: ...
