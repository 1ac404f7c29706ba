"""What a run has written: the sources that its tools named, and the files that changed while they ran."""

import os
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress

import anyio
from msgspec import Struct

from actors.definitions.tool import Tool
from actors.evidence.exposure import INFLUENCED, UNTRUSTED, Exposure, has_mark, union
from actors.evidence.source_names import Source
from actors.values.ids import Path
from supervisors.tree.invocation import Invocation

_SECOND = 10**9
_MOST_WAITS = 20


class Write(Struct, frozen=True):
    """A call that may have written to a source. `digest` is of its tool and arguments."""

    source: str
    digest: bytes
    path: Path
    exposure: Exposure | None


class Period(Struct):
    """When a tool ran that may change any file, as a shell does, in nanoseconds since 1970."""

    path: Path
    exposure: Exposure | None
    start: int
    end: int | None = None

    def covers(self, stamp: int) -> bool:
        # Some file systems round a time down to a whole second, or to an even one.
        latest = stamp if stamp % _SECOND else stamp + 2 * _SECOND
        return self.start <= latest and (self.end is None or stamp <= self.end)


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


class Writes:
    """Both kinds of record go to the journal, and come back as `earlier` on a resume."""

    def __init__(self, earlier: Iterable[Write | Period]) -> None:
        self._written: dict[str, _Written] = {}
        self._periods: list[Period] = []
        self.has_any = False  # most runs only read, and need not look
        self.misled: Exposure | None = None
        """All that stands behind the writes of calls that untrusted text had reached."""
        self.made: list[Write | Period] = []
        """Those of this process, for the conversations that outlast the run."""
        self.adopt(earlier)

    def adopt(self, earlier: Iterable[Write | Period]) -> None:
        for each in earlier:
            self._begins(each)
            if isinstance(each, Write):
                self._written.setdefault(each.source, _Written()).add(each)
            else:
                each.end = each.end or time.time_ns()  # the process died while it ran
                self._periods.append(each)

    def _begins(self, write: Write | Period) -> None:
        self.has_any = True
        if has_mark(write.exposure, UNTRUSTED | INFLUENCED):
            self.misled = union(self.misled, write.exposure, ("a file written by", write.path))

    def note(self, node: Invocation, write: Write) -> None:
        self._begins(write)
        self._written.setdefault(write.source, _Written()).add(write)
        self.made.append(write)
        node.run.recorder.record(node, write)

    @asynccontextmanager
    async def period(self, node: Invocation) -> AsyncIterator[None]:
        """Any file that changes within this block counts as written by that call."""
        period = Period(node.envelope.path, node.envelope.exposure, time.time_ns())
        await _file_times_pass(period.start)
        self._begins(period)
        self._periods.append(period)
        node.run.recorder.record(node, period)
        try:
            yield
        finally:
            period.end = time.time_ns()
            self.made.append(period)
            node.run.recorder.record(node, period)
        task, tool = node.task, node.target
        assert isinstance(tool, Tool)
        if task.stop_reason is None:
            # A stop during this wait loses the result, and the effect must then not be repeated unasked.
            task.unknown_outcomes = ((period.path, True),) if tool.has_effect else ()
            await _file_times_pass(period.end)
            task.unknown_outcomes = ()

    def look_at(self, node: Invocation, sources: Iterable[Source]) -> None:
        """Note those files that last changed within a period, so that no later change can hide it."""
        for source in sources if self._periods else ():
            for period in self._periods_of(source.file) if source.file else ():
                write = Write(source.name, b"%d" % period.start, period.path, period.exposure)
                if source.name not in self._written or write.digest not in self._written[source.name].writers:
                    self.note(node, write)

    def changes_files(self, path: Path) -> bool:
        """Whether the call at this path had a period."""
        return any(period.path == path for period in self._periods)

    def _periods_of(self, file: str) -> Iterator[Period]:
        try:
            status = os.stat(file)
        except OSError:
            return
        # A command cannot set the ctime back, and the mtime survives a move of the whole folder.
        if not os.path.isdir(file):
            yield from (
                p for p in self._periods if p.covers(status.st_ctime_ns) or p.covers(status.st_mtime_ns)
            )

    def writer(self, sources: Iterable[Source], own: bytes | None) -> tuple[Path | None, Exposure | None]:
        """A call of this run that wrote there, and all that the writers had seen."""
        writer, exposure = None, None
        for source in sources:
            if (written := self._written.get(source.name)) and (other := written.other_than(own)):
                writer, exposure = writer or other, union(exposure, written.exposure)
        return writer, exposure


async def _file_times_pass(moment: int) -> None:
    """Wait until a file that changes gets a later time than this.

    Linux stamps files by a clock that is up to 10 ms behind. Since 6.13, changing a file whose time was just
    read brings that clock up to date, so there is no wait.
    """
    import tempfile  # it loads the compression libraries, and only a run with a shell gets here

    with suppress(OSError), tempfile.TemporaryFile(buffering=0) as probe:
        os.fstat(probe.fileno())
        for _ in range(_MOST_WAITS):
            probe.write(b".")
            if os.fstat(probe.fileno()).st_mtime_ns > moment:
                return
            await anyio.sleep(0.001)
