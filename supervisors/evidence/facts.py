"""What a tool's result is worth: a fact, unless this run had written it."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from actors.definitions.tool import Tool
from actors.evidence.claims import Kind
from actors.evidence.exposure import Exposure, digest, only, source_names, union
from actors.values.encoding import as_text, to_json
from actors.values.file import files_in
from actors.values.fingerprint import fingerprint
from actors.values.ids import Path
from supervisors.evidence.claims import stamp_claim
from supervisors.middleware import CallInfo, Middleware, Proceed, invocation_of
from supervisors.tree.invocation import Invocation

SAME_SOURCE_LENGTH = 200
EXCERPT = 4_000  # the characters of a fact's statement, unless a model has read them all
# A fact lasts as long as the run's results. Past this size, those that Python code reads are cut short.
MOST_KEPT = 64_000_000


class Write(Struct, frozen=True):
    """A call that may have written to a source. `digest` is of its tool and arguments."""

    source: str
    digest: bytes
    path: Path
    exposure: Exposure | None


class _Written:
    """All that a run may have written to one source."""

    def __init__(self) -> None:
        self.exposure: Exposure | None = None
        self.writers: dict[bytes, Path] = {}

    def add(self, write: Write) -> None:
        self.writers.setdefault(write.digest, write.path)
        self.exposure = union(self.exposure, write.exposure, (f"{write.source}, written by", write.path))

    def other_than(self, own: bytes | None) -> Path | None:
        """Repeating the very same call, as with a fetch that nobody marked read-only, reads nothing back."""
        return next((path for each, path in reversed(self.writers.items()) if each != own), None)


class Facts(Middleware):
    """Makes a claim of each tool's result, and keeps track of what the run has written."""

    def __init__(self, earlier: Iterable[Write]) -> None:
        self._written: dict[str, _Written] = {}
        self._room = MOST_KEPT
        for write in earlier:
            self._note(write)

    def _note(self, write: Write) -> None:
        self._written.setdefault(write.source, _Written()).add(write)

    async def around_call(self, call: CallInfo, proceed: Proceed) -> Any:
        node = invocation_of(call)
        tool = node.target
        assert isinstance(tool, Tool)
        sources = source_names(tool.source_of(node.arguments), node.run.folder)
        asked = (
            to_json(node.arguments) if tool.evidence and node.arguments else ""
        )  # before it can change them
        own = None
        if tool.source and not tool.read_only:
            # Noted before the tool runs, since a reader may see a write that is half done or that fails.
            own = digest(fingerprint((tool.name, node.arguments)))
            for source in sources:
                self._note(write := Write(source, own, node.envelope.path, node.envelope.exposure))
                node.run.recorder.record(node, write)
        try:
            value = await proceed()
        except BaseException:
            # An error yields no fact, but can tell of the source as well as a result can.
            _observe(node, tool, sources[0], self._writer(node, sources, own), asked, None, {})
            raise
        # One that swallowed its cancellation proves nothing.
        trusted = node.task.stop_reason is None or node.task.in_thread
        text = as_text(value) if trusted and tool.evidence else None
        kept = {} if text is None else self._kept(node, text, value)
        _observe(node, tool, sources[0], self._writer(node, sources, own), asked, text, kept)
        return value

    def _kept(self, node: Invocation, text: str, value: Any) -> dict[str, Any]:
        """The fields in which a fact holds what was read, for judges and for finding copies."""
        files = () if value is text or '"sha256"' not in text else files_in(value)
        if node.for_a_model or (len(text) <= EXCERPT and not files):
            return {"statement": text, "files": files}
        size = len(text) + sum(len(file.data) for file in files)
        if size > self._room:
            return {"statement": text[:EXCERPT]}
        self._room -= size
        return {"statement": text[:EXCERPT], "text": text if len(text) > EXCERPT else "", "files": files}

    def _writer(self, node: Invocation, sources: list[str], own: bytes | None) -> Path | None:
        """A call of this run that wrote there. The reader has then received what that call had."""
        writer = None
        for written in map(self._written.get, sources):
            if written and (other := written.other_than(own)):
                writer = writer or other
                node.provenance().receive(written.exposure)
        return writer


def _observe(
    node: Invocation,
    tool: Tool[..., Any],
    source: str,
    writer: Path | None,
    asked: str,
    text: str | None,
    kept: dict[str, Any],
) -> None:
    if not tool.evidence:
        return
    naming = tool.naming if tool.source else []
    told = any(name not in naming for name in node.arguments)
    if told and not node.call.opts.blind:
        node.provenance().receive(node.envelope.exposure)
    # If it is handed something and a place of the caller's choice, its result is only a receipt.
    if told and naming and not tool.read_only:
        writer = writer or node.envelope.path
    content, identifies = digest(text or ""), len(text or "") >= SAME_SOURCE_LENGTH
    node.provenance().receive(only(source, content if identifies else None))
    if text is None:
        return
    fields: dict[str, Any] = {"kind": Kind.FACT}
    if writer:
        flaw = (
            f"{source} was written in this run by {' > '.join(writer)}, so what comes "
            "from it is no fact. If that tool only reads, mark it read_only=True."
        )
        fields = {"kind": Kind.INFERENCE, "author": writer[:-1] or writer, "flaw": flaw}
    if not tool.source and node.parent is not None and node.parent.kind != "agent":
        fields["private"] = True
    stamp_claim(
        node,
        source=source,
        tool=node.envelope.path,
        content=content,
        identifies=identifies,
        asked=asked,
        **kept,
        **fields,
    )
