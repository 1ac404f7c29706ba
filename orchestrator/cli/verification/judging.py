"""The skill that reads each document and has it judged."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from actors.model.documents import UNREAD_ATTACHMENT, NeedsVision, NoText
from orchestrator import Context, Err, File, Finding, Ok, Support, Verdict, skill, text_of, tool
from orchestrator.cli.advice import in_command_terms
from supervisors.execution.verification import SHOWN

MAX_CHARACTERS = 1_000_000
MAX_PARTS = 200  # the further judges of one run, for long documents
_OVERLAP = 500


class Verification(Struct, frozen=True):
    """Each file is in one of `verdicts`, `failed` and `skipped`, under its path. The last two say why."""

    verdicts: dict[str, Verdict]
    failed: dict[str, str]
    skipped: dict[str, str]
    support: Support


def _text(path: str) -> str:
    if not Path(path).is_file():  # opening a pipe would block
        raise ValueError("It is neither a regular file nor a folder that can be listed.")
    try:
        text = text_of(File.read(path))
    except NeedsVision:
        raise ValueError("It is an image or a scan, and has no text to quote. Run OCR on it first.") from None
    except NoText as error:  # or its row would start with the name of that class
        raise ValueError(str(error)) from None
    if not text.strip():
        raise ValueError("It holds no text.")
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"It has more than {MAX_CHARACTERS:,} characters. Split it.")
    return text


@tool(read_only=True, source="file:{path}")
def read_document(path: str) -> str:
    """Return the whole text of a document."""
    return _text(path)


@tool(read_only=True, source="file:{path}")
def read_part(path: str, start: int) -> str:
    """Return as much of a document as one judge is shown."""
    return _text(path)[start : start + SHOWN]


read_document.restricted_like = "read_file"


@skill(uses=[read_document, read_part])
async def verify_documents(
    ctx: Context, statement: str, paths: list[str], skipped: dict[str, str]
) -> Verification:
    """Judge a statement by each document, and count the independent ones."""
    readings = dict(zip(paths, await ctx.gather(map(read_document, paths)), strict=True))
    read = {path: reading for path, reading in readings.items() if isinstance(reading, Ok)}
    sources = {path: reading.claims[0].source or "" for path, reading in read.items()}
    support = await ctx.verify(statement, read.values(), most=len(paths))
    unsettled = _sources_with(support.findings, "left_out")
    if long := {path: len(read[path].value) for path in read if sources[path] in unsettled}:
        support = await _judge_in_parts(ctx, statement, support, long, sources)
    unjudged = _sources_with(support.findings, "failed", "left_out")
    verdicts, failed, skipped = {}, {}, dict(skipped)
    for path, reading in readings.items():
        if isinstance(reading, Err):
            failed[path] = in_command_terms(reading.error).why.removeprefix("ValueError: ")
            continue
        if sources[path] in support.verdicts and sources[path] not in unjudged:
            verdicts[path] = support.verdicts[sources[path]]
        else:
            failed[path] = "Its judge gave no verdict that counts. The findings say why."
        for number, why in enumerate(UNREAD_ATTACHMENT.findall(reading.value), 1):
            skipped[f"{path}, unread attachment {number}"] = why
    return Verification(verdicts, failed, skipped, support)


async def _judge_in_parts(
    ctx: Context, statement: str, first: Support, lengths: dict[str, int], sources: dict[str, str]
) -> Support:
    """Go through long documents whose likeliest passages did not say, each until a part of it does."""
    verdicts, room = dict(first.verdicts), MAX_PARTS
    gaps = [finding for finding in first.findings if finding.kind == "failed"]
    waiting = {path: _starts(length) for path, length in lengths.items()}
    while turn := list(waiting)[:room]:
        room -= len(turn)
        # Blind, since where a part starts says nothing of the other documents.
        calls = [read_part(path, waiting[path].pop(0)).options(blind=True) for path in turn]
        parts = await ctx.verify(statement, calls, most=len(turn))
        verdicts |= parts.verdicts
        for path in turn:
            verdict = parts.verdicts.get(sources[path])
            if verdict is None:
                del verdicts[sources[path]]
            if verdict is None or verdict.stance != "unknown" or not waiting[path]:
                del waiting[path]
        gaps += (finding for finding in parts.findings if finding.kind == "failed")
    for path in waiting:
        cause = f"{path} was not judged to its end, as a run judges {MAX_PARTS} further parts at most."
        gaps.append(Finding("failed", f"{cause} Name fewer documents.", (), (sources[path],), cause))
    support = ctx.support(statement)
    return replace(
        support, exact=support.exact and not gaps, findings=(*gaps, *support.findings), verdicts=verdicts
    )


def _starts(length: int) -> list[int]:
    """The parts overlap, so that each sentence is whole in one. The last is as long as the others."""
    last = max(length - SHOWN, 0)
    return [*range(0, last, SHOWN - _OVERLAP), last]


def _sources_with(findings: Iterable[Finding], *kinds: str) -> set[str]:
    return {source for finding in findings if finding.kind in kinds for source in finding.sources}
