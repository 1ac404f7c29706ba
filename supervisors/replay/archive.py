"""A run apart from its store: its journal, its decisions, and the conversations as its turns saw them."""

import hashlib
import json
from typing import Any

import msgspec
from msgspec import Struct

from supervisors.store import Decision, NotStored, RunInfo, StoredRun, StoreError

FORMAT, VERSION = "skill-orchestrator run", 1
NOTICE = (
    "This file holds a run's data: its inputs, prompts, model replies, tool results, people's decisions and "
    "earlier turns of its conversations. Share it only with those who may read them."
)


class _Log(Struct):
    info: RunInfo
    chunks: list[list[str]]  # each as its lines
    decisions: list[Decision]


class Archive(Struct, frozen=True):
    run: StoredRun
    conversations: dict[str, StoredRun]

    async def read(self, key: str, after: int = 0, decisions_after: int = 0) -> StoredRun:
        """A conversation, as a store would give it."""
        if key not in self.conversations:
            raise NotStored(f"The run's record has no conversation {key!r}.")
        return self.conversations[key]

    def as_data(self) -> dict[str, Any]:
        """JSON's own types."""
        logs = [
            _Log(each.info, [chunk.decode().split("\n") for chunk in each.chunks], each.decisions)
            for each in (self.run, *self.conversations.values())
        ]
        heading = {"format": FORMAT, "version": VERSION, "notice": NOTICE}
        return heading | {"sha256": _checksum(logs), "logs": msgspec.to_builtins(logs)}


def archive_from(data: Any) -> Archive:
    """Raises `StoreError`, with a text that follows the name of where the data is from."""
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise StoreError("is not an exported run. To make one: orchestrator export RUN FILE")
    if data.get("version") != VERSION:
        raise StoreError(f"is not in version {VERSION} of the format. Upgrade skill-orchestrator to read it.")
    try:
        logs = msgspec.convert(data.get("logs"), list[_Log])
        if _checksum(logs) != data.get("sha256"):
            raise ValueError("its checksum does not match")
        run, *others = (
            StoredRun(log.info, ["\n".join(lines).encode() for lines in log.chunks], log.decisions)
            for log in logs
        )
    except (ValueError, RecursionError) as error:
        raise StoreError(f"is damaged or was edited: {error!s:.300}. Export the run again.") from None
    return Archive(run, {each.info.run_id: each for each in others})


def _checksum(logs: list[_Log]) -> str:
    """Of what a replay goes by. It lasts through a formatter, CRLF, and a release that adds fields."""
    content = [
        (
            log.info.run_id,
            log.chunks,
            [(each.id, each.action, each.text, each.arguments) for each in log.decisions],
        )
        for log in logs
    ]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
