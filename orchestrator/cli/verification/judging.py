"""The skill that reads each document and has it judged."""

from pathlib import Path

from msgspec import Struct

from actors.model.documents import NeedsVision, NoText
from orchestrator import Context, Err, File, Ok, Support, Verdict, skill, text_of, tool
from orchestrator.cli.advice import in_command_terms

MAX_CHARACTERS = 1_000_000


class Verification(Struct, frozen=True):
    """Each file is in one of `verdicts`, `failed` and `skipped`, under its path. The last two say why."""

    verdicts: dict[str, Verdict]
    failed: dict[str, str]
    skipped: dict[str, str]
    support: Support


@tool(read_only=True, source="file:{path}")
def read_document(path: str) -> str:
    """Return the whole text of a document."""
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


@skill(uses=[read_document])
async def verify_documents(
    ctx: Context, statement: str, paths: list[str], skipped: dict[str, str]
) -> Verification:
    """Judge a statement by each document, and count the independent ones."""
    readings = await ctx.gather(read_document(path) for path in paths)
    read = [reading for reading in readings if isinstance(reading, Ok)]
    support = await ctx.verify(statement, read, most=len(paths))
    unjudged = {source for each in support.findings if each.kind == "failed" for source in each.sources}
    verdicts, failed = {}, {}
    for path, reading in zip(paths, readings, strict=True):
        if isinstance(reading, Err):
            failed[path] = in_command_terms(reading.error).why.removeprefix("ValueError: ")
        elif (source := reading.claims[0].source or "") in support.verdicts and source not in unjudged:
            verdicts[path] = support.verdicts[source]
        else:
            failed[path] = "Its judge gave no verdict that counts. The findings say why."
    return Verification(verdicts, failed, skipped, support)
