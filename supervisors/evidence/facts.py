"""What a tool's result is worth: a fact, unless this run had written it."""

from collections.abc import Container
from typing import Any

from msgspec import Struct

from actors.definitions.tool import Tool
from actors.evidence.claims import Kind
from actors.evidence.exposure import digest, only, union, without_sources
from actors.evidence.source_names import Source
from actors.evidence.urls import url_in
from actors.values.encoding import as_text, to_json
from actors.values.file import files_in
from actors.values.fingerprint import fingerprint
from actors.values.ids import Path
from supervisors.evidence.claims import stamp_claim
from supervisors.evidence.writes import Write, Writes
from supervisors.middleware import CallInfo, Middleware, Proceed, invocation_of
from supervisors.tree.invocation import Invocation

SAME_SOURCE_LENGTH = 200
EXCERPT = 4_000  # the characters of a fact's statement, unless a model has read them all
# A fact lasts as long as the run's results. Past this size, those that Python code reads are cut short.
MOST_KEPT = 64_000_000


class _Reading(Struct):
    """What a call got from one source. Without `fields`, it yields no fact."""

    sources: list[Source]  # the first names it
    content: bytes | None = None
    identifies: bool = False
    fields: dict[str, Any] | None = None


class Facts(Middleware):
    """Makes claims of each tool's result, and keeps track of what the run has written.

    `old_sources` are those of a run that the first release began. It named an MCP tool's results after the
    tool, and that must go on, or a page that is fetched again would be a second source.
    """

    def __init__(self, writes: Writes, old_sources: Container[str]) -> None:
        self._old_sources = old_sources
        self._writes = writes
        self._room = MOST_KEPT

    async def around_call(self, call: CallInfo, proceed: Proceed) -> Any:
        node = invocation_of(call)
        tool, arguments = node.target, node.arguments
        assert isinstance(tool, Tool)
        name = tool.name if tool.name in self._old_sources else tool.source_of(arguments)
        sources = _sources(node, tool, name)
        # Taken now, before the tool can change them.
        asked = to_json(arguments) if tool.evidence and arguments else ""
        own = _digest_of_call(tool, arguments, sources[0].name) if tool.writes(arguments) else None
        if own:
            # Noted before the tool runs, since a reader may see a write that is half done or that fails.
            for source in sources:
                self._writes.note(node, Write(source.name, own, node.envelope.path, node.envelope.exposure))
        for name in tool.also_reads(arguments):
            others = _sources(node, tool, name)
            node.provenance().receive(only(others[0].name))
            sources += others
        if tool.evidence and self._writes.has_any:
            self._writes.look_at(node, sources)  # a command may remove the file once it has been read
        try:
            if tool.changes_files:
                async with self._writes.period(node):
                    value = await proceed()
            else:
                value = await proceed()
            excerpts = await tool.excerpts(value)
        except BaseException:
            # An error yields no fact, but can tell of the source as well as a result can.
            self._observe(node, tool, own, [_Reading(sources)] if tool.evidence else [])
            raise
        if not tool.evidence and self._writes.has_any:  # it yields no source, but may hold a model's words
            node.provenance().receive(without_sources(self._writes.writer(sources, own)[1]))
        if tool.reads_files and not tool.naming:  # a command or a listing does not say which files it read
            node.provenance().receive(without_sources(self._writes.misled))
        readings = [self._whole(node, sources, value, asked)] if tool.evidence else []
        # Two files may well share some lines, so equal excerpts do not show their sources to be one.
        for name, paragraph, text, surroundings in excerpts:
            kept = self._kept(node, text, text)
            if 0 < len(surroundings) <= self._room:
                self._room -= len(surroundings)
                kept["surroundings"] = surroundings
            readings.append(_Reading(_sources(node, tool, name), digest(paragraph), False, kept))
        if node.task.stop_reason is not None and not node.task.in_thread:
            # One that swallowed its cancellation proves nothing.
            readings = [_Reading(reading.sources) for reading in readings]
        self._observe(node, tool, own, readings)
        return value

    def _whole(self, node: Invocation, sources: list[Source], value: Any, asked: str) -> _Reading:
        text = as_text(value)
        fields = self._kept(node, text, value)
        fields["asked"] = asked
        assert isinstance(node.target, Tool)
        is_unnamed = not node.target.source or sources[0].name == node.target.name
        if is_unnamed and node.parent is not None and node.parent.kind != "agent":
            fields["private"] = True
        return _Reading(sources, digest(text), len(text) >= SAME_SOURCE_LENGTH, fields)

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

    def _observe(
        self, node: Invocation, tool: Tool[..., Any], own: bytes | None, readings: list[_Reading]
    ) -> None:
        """The call receives every source that it read, and each fact only its own."""
        if not readings:
            return
        seen, naming = node.provenance(), tool.naming if tool.source else []
        told = bool(node.arguments.keys() - naming)
        if told and not node.call.opts.blind:
            seen.receive(node.envelope.exposure)
        common = seen.exposure
        for reading in readings:
            source = reading.sources[0].name
            writer = behind = None
            if self._writes.has_any:
                self._writes.look_at(node, reading.sources)
                writer, behind = self._writes.writer(reading.sources, own)
            # If it is handed something and a place of the caller's choice, its result is only a receipt.
            if told and naming and own:
                writer = writer or node.envelope.path
            behind = union(behind, only(source, reading.content if reading.identifies else None))
            before = seen.exposure
            seen.receive(behind)
            if reading.fields is not None:
                stamp_claim(
                    node,
                    source=source,
                    tool=node.envelope.path,
                    content=reading.content,
                    identifies=reading.identifies,
                    exposure=seen.exposure if before is common else union(common, behind),
                    **reading.fields,
                    **(self._read_back(source, writer) if writer else {"kind": Kind.FACT}),
                )

    def _read_back(self, source: str, writer: Path) -> dict[str, Any]:
        flaw = f"{source} was written in this run by {' > '.join(writer)}, so what comes from it is no fact."
        if not self._writes.changes_files(writer):
            flaw += " If that tool only reads, mark it read_only=True."
        return {"kind": Kind.INFERENCE, "author": writer[:-1] or writer, "flaw": flaw}


def _sources(node: Invocation, tool: Tool[..., Any], name: str) -> list[Source]:
    names = node.run.source_names
    sources = names.add(name, tool.root, tool.names_a_path and name != tool.name)
    while names.unrecorded:
        node.run.recorder.record(node, names.unrecorded.pop())
    return sources


def _digest_of_call(tool: Tool[..., Any], arguments: dict[str, Any], source: str) -> bytes:
    """Fetching a page again is the same call, however its URL is spelt this time."""
    if url := url_in(source):
        spelt = (name for name in tool.naming if url_in(str(arguments.get(name))))
        arguments = arguments | dict.fromkeys(spelt, url)
    return digest(fingerprint((tool.name, arguments)))
