"""What a resumed run takes over from its journal."""

from msgspec import Struct, field

from actors.calls.edit import Edit
from actors.values.ids import CallId
from supervisors.evidence.writes import Period, Write
from supervisors.provenance.transcripts import Transcripts
from supervisors.replay.call_record import CallRecord


class Recovered(Struct):
    top: CallRecord = field(default_factory=lambda: CallRecord(None, "", 0))
    records: dict[int, CallRecord] = {}  # by number
    unsettled: dict[str | None, CallRecord] = {}  # by likeness: effects whose caller got no result
    edits: dict[CallId, Edit] = {}
    writes: list[Write | Period] = []
    transcripts: Transcripts = field(default_factory=Transcripts)
