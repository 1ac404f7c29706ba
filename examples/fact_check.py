"""Check a statement against a folder of documents, with one judge for each, and count the independent ones.

uv run examples/fact_check.py "No customer data was lost" --folder examples/outage
orchestrator run examples/fact_check.py:fact_check --input '{"statement": "1,200 orders failed"}'

The folder is the operator's choice and no caller's, so `orchestrator run` takes it from FACT_CHECK_FOLDER.
For your own files use `orchestrator verify`, which also keeps secrets and ignored files from the model.
"""

import argparse
import asyncio
import os
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rule_model import RuleModel

from orchestrator import (
    Call,
    Context,
    File,
    Limits,
    Orchestrator,
    Support,
    setup_telemetry,
    skill,
    text_of,
    tool,
)
from orchestrator.live import watch

STATEMENT = "The outage began at 02:10"
FOLDER = Path(os.environ.get("FACT_CHECK_FOLDER") or Path(__file__).parent / "outage")
MAX_DOCUMENTS = 1_000
MAX_TOKENS = 1_000_000


@dataclass
class Report:
    support: Support
    unread: dict[str, str]


@skill(uses=["list_documents", "read_document"])
async def fact_check(ctx: Context, statement: str = STATEMENT) -> Report:
    """Find which documents are for a statement, and which against, and how many are independent."""
    if not statement.strip():
        raise ValueError(f"The statement is empty. Give one such as {STATEMENT!r}.")
    names: list[str] = await ctx.call(Call("list_documents"))
    results = await ctx.gather(Call("read_document", name=name) for name in names)
    # Each judge is shown one document and nothing else, however much this skill has read.
    support = await ctx.verify(statement, [r for r in results if r.status == "ok"], most=len(names))
    unread = {
        name: r.error.why.split(": ", 1)[-1]
        for name, r in zip(names, results, strict=True)
        if r.status != "ok"
    }
    return Report(support, unread)


def build(folder: Path, model: str | None = None, max_tokens: int = MAX_TOKENS) -> Orchestrator:
    root = folder.resolve()

    @tool(read_only=True, evidence=False)
    def list_documents() -> list[str]:
        """Name every file in the folder and below it, apart from hidden ones."""
        if not root.is_dir():
            raise ValueError(f"{folder} is not a folder. Name one that holds documents.")
        paths = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
        names = sorted(path.as_posix() for path in paths if not any(p.startswith(".") for p in path.parts))
        if not 1 <= len(names) <= MAX_DOCUMENTS:
            raise ValueError(f"{folder} has {len(names):,} documents. Name one with 1 to {MAX_DOCUMENTS:,}.")
        return names

    @tool(read_only=True, source="file:{name}")
    def read_document(name: str) -> str:
        """Return the text of a text, HTML, PDF or Word file."""
        if not (root / name).resolve().is_relative_to(root):
            raise ValueError("It leads outside the folder.")
        return text_of(File.read(root / name))

    limits = Limits(max_calls=10_000, max_tokens=max_tokens)
    return Orchestrator(
        [fact_check, list_documents, read_document], model=model or RuleModel(), limits=limits
    )


app = build(FOLDER)  # what `orchestrator run` uses


def show(text: str) -> None:
    """Documents and models write some of this text, so it gets no control over the terminal."""
    print("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text), flush=True)


async def main(app: Orchestrator, statement: str) -> int:
    async with app.start(fact_check(statement), goal=f"Check: {statement}") as run:
        result = await watch(run)  # which also shows the error of a run that fails
    if result.status != "ok":
        return 1
    support = result.value.support
    rows: dict[str, tuple[str, str]] = {
        name: (v.stance, f'"{v.quote}"' if v.quote else v.reason) for name, v in support.verdicts.items()
    }
    rows |= {name: ("failed", why) for name, why in result.value.unread.items()}
    rows |= {
        name: ("failed", f.message) for f in support.findings if f.kind == "failed" for name in f.sources
    }
    print()
    for name, (stance, detail) in rows.items():
        show(f"{stance:8} {name.removeprefix('file:')}: {' '.join(detail.split())}")
    count = Counter(stance for stance, _ in rows.values())
    print()
    for finding in support.findings:  # why the count is lower than the number of documents in favour
        names = ", ".join(source.removeprefix("file:") for source in finding.sources)
        show(f"Copies, which count as one: {names}" if finding.kind == "copy" else f"- {finding}")
    print(", ".join(f"{count[each]} {each}" for each in ("for", "against", "unknown", "failed")))
    show(str(support).splitlines()[0])
    if any(finding.kind == "failed" and "max_tokens=" in finding.message for finding in support.findings):
        print("The tokens ran out. Pass a larger --max-tokens.", file=sys.stderr)
    return 1 if count["failed"] else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check a statement against a folder of documents.")
    parser.add_argument("statement", nargs="?", default=STATEMENT)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="text, HTML, PDF and Word files")
    parser.add_argument("--model", help="a real model, such as anthropic:MODEL")
    parser.add_argument("--max-tokens", type=int, metavar="N", help=f"default with --model: {MAX_TOKENS:,}")
    parser.add_argument("--otlp", metavar="URL", help="send the trace to this collector")
    options = parser.parse_args()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        if options.otlp:
            setup_telemetry(options.otlp)
        usual = MAX_TOKENS if options.model else sys.maxsize  # the rule-based model costs nothing
        app = build(
            options.folder, options.model, usual if options.max_tokens is None else options.max_tokens
        )
    except ValueError as error:
        parser.error(str(error))
    model = options.model or "rule-based, not a language model (see --model)"
    show(f"Statement: {options.statement}\nModel: {model}\n")
    sys.exit(asyncio.run(main(app, options.statement)))
