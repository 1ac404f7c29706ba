"""Tools that are known only once their provider has been asked, such as those of an MCP server."""

from collections.abc import Mapping
from typing import Any

from actors.definitions.tool import Tool


async def _unresolved(**arguments: Any) -> Any:
    raise NotImplementedError


class Toolset(Tool[..., Any]):
    """Stands in the registry as `NAME.*`. Authority goes by name, so nothing starts before it is used."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or "." in name:
            raise ValueError(f"{name!r} cannot name a set of tools. Use letters, digits, _ and -.")
        super().__init__(_unresolved, name=name)
        self.prefix = f"{name}."
        self.name = f"{name}.*"

    async def tools(self) -> Mapping[str, Tool[..., Any]]:
        """Its tools by their full names. Called for every use, between `open` and `close`."""
        raise NotImplementedError

    def describe(self, member: "ToolsetMember") -> None:
        """Give it the `untrusted` and `targets` that its name alone tells, before the provider is asked."""

    def open(self) -> None:
        """As for a `Model`: calls nest, and each gets a `close` on the same event loop."""

    async def close(self) -> None:
        """Undo one `open`. The last one on this event loop releases its connections."""


class ToolsetMember(Tool[..., Any]):
    """A name or a glob within a toolset, which may turn out to match nothing."""

    def __init__(self, toolset: Toolset, name: str) -> None:
        super().__init__(_unresolved, name=toolset.prefix)
        self.toolset = toolset
        self.name = self.signature.name = name
        toolset.describe(self)
