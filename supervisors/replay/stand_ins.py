"""What a replay has in place of a store, a model and the servers of toolsets."""

from collections.abc import Callable, Mapping
from typing import Any

from actors.definitions.tool import Tool
from actors.definitions.toolset import Toolset
from actors.model.protocol import Model, ModelError, ModelRequest, ModelResponse
from actors.values.file import File
from supervisors.journal.entries import ListedTool
from supervisors.replay.recording import Recording
from supervisors.store import Decision


class NoStore:
    """As much of a `Store` as a run's journal uses. It keeps nothing."""

    async def append(self, *_: object) -> None: ...

    async def decide(self, *_: object) -> None: ...

    async def decisions(self, *_: object) -> list[Decision]:
        return []


class NoModel(Model):
    name = "replay"

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        raise ModelError("A replay asks no model.")

    def accepts(self, file: File) -> bool:
        return True


async def listed_tools(recording: Recording, toolset: Toolset) -> Mapping[str, Tool[..., Any]]:
    """Its tools as the run's agents were offered them."""
    listed = recording.listings.get(toolset.name)
    if listed is None:
        calls = recording.calls.values()
        if any(call.prompt for call in calls):
            raise ConnectionError(f"The recorded run did not get the tools of {toolset.name}.")
        # An older release kept no list, so there are only the names that were called.
        names = dict.fromkeys(call.stored.started.name for call in calls)
        listed = [
            ListedTool(name, "", {"properties": {}}) for name in names if name.startswith(toolset.prefix)
        ]
    return {each.name: _tool(each) for each in listed}


async def _never_called(**arguments: Any) -> Any:
    raise NotImplementedError


def _tool(listed: ListedTool) -> Tool[..., Any]:
    tool = Tool[..., Any](
        _never_called, name="listed", read_only=not listed.has_effect, evidence=listed.evidence
    )
    tool.name = tool.signature.name = listed.name
    tool.description, tool.signature.schema, tool.notes = listed.description, listed.schema, listed.notes
    return tool
