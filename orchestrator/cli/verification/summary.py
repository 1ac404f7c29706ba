"""A verification as text."""

from collections import Counter
from collections.abc import Iterator, Mapping

from orchestrator import Finding
from orchestrator.cli.verification.judging import Verification
from orchestrator.runs.text import one_line

_WIDTH = 1_000  # --json has every text whole
_STANCES = ("for", "against", "unknown")


def summary(done: Verification) -> str:
    """Whatever a file's name, a document or a model says is kept to one line, so it cannot pose as a row."""
    return "\n".join(_lines(done))


def skipped_rows(skipped: Mapping[str, str]) -> list[str]:
    return [_row("skipped", path, why) for path, why in skipped.items()]


def _lines(done: Verification) -> Iterator[str]:
    support = done.support
    for path, verdict in sorted(done.verdicts.items(), key=lambda each: _STANCES.index(each[1].stance)):
        yield _row(
            verdict.stance, path, verdict.reason if verdict.stance == "unknown" else f'"{verdict.quote}"'
        )
    yield from (_row("failed", path, why) for path, why in done.failed.items())
    yield from skipped_rows(done.skipped)
    for finding in support.findings:
        if not any(_is_within(finding, other) for other in support.findings):
            yield from ("", *_explained(finding))
    stances = Counter[str](verdict.stance for verdict in done.verdicts.values())
    counts = [f"{stances[stance]} {stance}" for stance in _STANCES]
    counts += (f"{len(of)} {what}" for what, of in (("failed", done.failed), ("skipped", done.skipped)) if of)
    least = "" if support.exact and not done.failed else "at least "
    yield from ("", f"Documents: {', '.join(counts)}")
    yield f"Independent sources: {least}{support.independent} for, {least}{support.opposed} against"


def _is_within(finding: Finding, other: Finding) -> bool:
    """Files with the same content are also listed in any group of copies that one of them is in."""
    if finding.kind != "echo" or other.kind != "copy":
        return False
    return set(finding.sources) <= set(other.sources)


def _explained(finding: Finding) -> Iterator[str]:
    if finding.kind in ("copy", "echo"):
        names = [one_line(source.removeprefix("file:"), _WIDTH) for source in finding.sources]
        yield f"Copies, which count as one: {', '.join(names)}"
        yield from (
            f'  {name}: "{one_line(text, _WIDTH)}"'
            for name, text in zip(names, finding.passages, strict=False)
        )
    else:
        # A failure's fix is the user's to make. The advice in other findings is for Python code.
        text = finding.message if finding.kind == "failed" else finding.cause or finding.message
        yield f"{finding.kind}: {one_line(text, _WIDTH)}"


def _row(label: str, path: str, text: str) -> str:
    return f"{label:8} {one_line(path, _WIDTH)}: {one_line(text, _WIDTH)}".removesuffix(": ")
