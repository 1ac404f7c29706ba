"""Check a statement against a folder of documents, with one judge for each, and count the independent ones.

uv run examples/fact_check.py "No customer data was lost" --folder examples/outage
orchestrator run examples/fact_check.py:fact_check --input '{"statement": "1,200 orders failed"}'

The folder is the operator's choice and no caller's, so `orchestrator run` takes it from FACT_CHECK_FOLDER.
"""

import argparse
import asyncio
import os
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from documents import document_tools
from rule_model import RuleModel

from orchestrator import (
    Call,
    Context,
    Err,
    Limits,
    MiniAgent,
    Orchestrator,
    Support,
    Verdict,
    setup_telemetry,
    skill,
)
from orchestrator.live import watch

STATEMENT = "The outage began at 02:10"
FOLDER = Path(os.environ.get("FACT_CHECK_FOLDER") or Path(__file__).parent / "outage")
MAX_TOKENS = 1_000_000


@dataclass
class Report:
    verdicts: dict[str, Verdict]
    failures: dict[str, Err]
    support: Support


@skill(uses=["read_document"])
async def check_document(ctx: Context, name: str, statement: str) -> dict[str, Verdict]:
    goal = "Read the document that the input names, and judge the statement by it alone"
    judge = MiniAgent(goal, ["read_document"], judges=statement, input=name, max_turns=6, name="judge")
    return {name: await ctx.call(judge)}


@skill(uses=["list_documents", check_document.with_tools])
async def fact_check(ctx: Context, statement: str = STATEMENT) -> Report:
    """Find which documents are for a statement, and which against, and how many are independent."""
    if not statement.strip():
        raise ValueError(f"The statement is empty. Give one such as {STATEMENT!r}.")
    names: list[str] = await ctx.call(Call("list_documents"))
    results = await ctx.gather(check_document(name, statement) for name in names)
    # One judge's failure costs only its own document. If all fail, the merge raises the first error.
    verdicts = ctx.merge([result for result in results if result.status == "ok"] or results)
    failures = {name: r for name, r in zip(names, results, strict=True) if r.status != "ok"}
    return Report(verdicts, failures, ctx.support(statement))


def build(folder: Path, model: str | None = None, max_tokens: int = MAX_TOKENS) -> Orchestrator:
    limits = Limits(max_calls=10_000, max_tokens=max_tokens)
    return Orchestrator([fact_check, *document_tools(folder)], model=model or RuleModel(), limits=limits)


app = build(FOLDER)  # what `orchestrator run` uses


def show(text: str) -> None:
    """Documents and models write some of this text, so it gets no control over the terminal."""
    print("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text), flush=True)


def show_report(report: Report) -> None:
    print()
    for name, verdict in report.verdicts.items():
        detail = f'"{verdict.quote}"' if verdict.quote else verdict.reason
        if verdict.source not in (None, f"file:{name}"):
            detail += f" (quoted from {verdict.source})"
        show(f"{verdict.stance:8} {name}: {' '.join(detail.split())}")
    for name, failure in report.failures.items():
        show(f"{'failed':8} {name}: {' '.join(failure.error.message.split())}")
    count = Counter(verdict.stance for verdict in report.verdicts.values())
    failed = f", {len(report.failures)} failed" if report.failures else ""
    print(f"\n{count['for']} for, {count['against']} against, {count['unknown']} unknown{failed}\n")
    show(str(report.support))


async def main(app: Orchestrator, statement: str) -> int:
    async with app.start(fact_check(statement), goal=f"Check: {statement}") as run:
        result = await watch(run)  # which also shows the error of a run that fails
    if result.status == "ok":
        show_report(result.value)
    failures = list(result.value.failures.values()) if result.status == "ok" else [result]
    if any(failure.error.rule == "max_tokens" for failure in failures):
        print(
            "The tokens ran out before every document was judged. Pass a larger --max-tokens.",
            file=sys.stderr,
        )
    return 1 if failures else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check a statement against a folder of documents.")
    parser.add_argument("statement", nargs="?", default=STATEMENT)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="UTF-8 text documents, at any depth")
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
