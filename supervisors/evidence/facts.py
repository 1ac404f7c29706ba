"""What a tool's result is worth: a fact, unless this run had written it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from actors.claims import Kind
from actors.encoding import as_text, to_json
from actors.exposure import Exposure, digest, only, source_names, union
from actors.fingerprint import fingerprint
from actors.result import Path
from actors.tools import Tool
from supervisors.evidence.claiming import record
from supervisors.journal.entries import Wrote

if TYPE_CHECKING:
    from supervisors.invocation import Invocation

SAME_SOURCE_LENGTH = 200
# A fact lasts as long as the run's results, so unless a model may quote it, it keeps only its start.
EXCERPT = 4_000


class Writes:
    """All that a run may have written to one source."""

    def __init__(self) -> None:
        self.exposure: Exposure | None = None
        self.writers: dict[bytes, Path] = {}  # by tool and arguments

    def add(self, source: str, write: bytes, path: Path, exposure: Exposure | None) -> None:
        self.writers.setdefault(write, path)
        self.exposure = union(self.exposure, exposure, (f"{source}, written by", path))

    def other_than(self, write: bytes | None) -> Path | None:
        """Repeating the very same call, as with a fetch that nobody marked read-only, reads nothing back."""
        return next((path for each, path in reversed(self.writers.items()) if each != write), None)


class Observation:
    """One tool call's dealings with its source."""

    def __init__(self, node: Invocation, tool: Tool[..., Any]) -> None:
        self._node = node
        self._tool = tool
        self._sources = source_names(tool.source_of(node.arguments), node.run.folder)
        self._source = self._sources[0]
        self._asked = to_json(node.arguments) if tool.evidence and node.arguments else ""
        self._write: bytes | None = None
        naming = tool.naming if tool.source else []
        self._told = any(name not in naming for name in node.arguments)
        # It is handed something and a place of the caller's choice, so its result is only a receipt.
        self._stores = self._told and bool(naming) and not tool.read_only

    def begin(self) -> None:
        """Noted before the tool runs, since a reader may see a write that is half done or that fails."""
        node, tool = self._node, self._tool
        if tool.source and not tool.read_only:
            self._write = digest(fingerprint((tool.name, node.arguments)))
            for source in self._sources:
                write, exposure = (source, self._write, node.envelope.path), node.envelope.exposure
                node.run.writes.setdefault(source, Writes()).add(*write, exposure)
                if (journal := node.run.journal) is not None:
                    journal.add(Wrote(*write, journal.packer.optional(exposure)))

    def end(self, value: Any, returned: bool) -> None:
        """An error yields no fact, but can tell of the source as well as a result can."""
        node, writer = self._node, None
        for writes in map(node.run.writes.get, self._sources):
            other = writes.other_than(self._write) if writes else None
            if writes and other:
                writer = writer or other
                node.receive(writes.exposure)
        if not self._tool.evidence:
            return
        if self._told and not node.call.opts.blind:
            node.receive(node.envelope.exposure)
        writer = writer or (node.envelope.path if self._stores else None)
        text = as_text(value) if returned else ""
        content = digest(text)
        identifies = len(text) >= SAME_SOURCE_LENGTH
        node.receive(only(self._source, content if identifies else None))
        if returned:
            fields: dict[str, Any] = {"kind": Kind.FACT}
            if writer:
                flaw = (
                    f"{self._source} was written in this run by {' > '.join(writer)}, so what comes "
                    "from it is no fact. If that tool only reads, mark it read_only=True."
                )
                fields = {"kind": Kind.INFERENCE, "author": writer[:-1] or writer, "flaw": flaw}
            record(
                node,
                text if _for_a_model(node) else text[:EXCERPT],
                source=self._source,
                tool=node.envelope.path,
                content=content,
                identifies=identifies,
                asked=self._asked,
                **fields,
            )


def _for_a_model(node: Invocation | None) -> bool:
    while node is not None and node.kind != "agent":
        node = node.parent
    return node is not None
