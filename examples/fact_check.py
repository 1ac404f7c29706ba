"""Check a statement against a folder of documents, with one MiniAgent for each document.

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
from typing import Literal

from documents import document_tools
from rule_model import RuleModel

from orchestrator import Call, Context, Limits, MiniAgent, Orchestrator, setup_telemetry, skill
from orchestrator.live import watch

STATEMENT = "The outage began at 02:10"
FOLDER = Path(os.environ.get("FACT_CHECK_FOLDER") or Path(__file__).parent / "outage")


@dataclass
class Finding:
    stance: Literal["for", "against", "unknown"]
    quote: str
    reason: str


@dataclass
class Report:
    findings: dict[str, Finding]
    failures: dict[str, str]


@skill(uses=["read_document"])
async def check_document(ctx: Context, name: str, statement: str) -> dict[str, Finding]:
    reader = MiniAgent(
        f"Judge the statement by {name}",
        instructions="Read the document. Is it for or against the statement? Quote the sentence that "
        "decides it. If it does not say, or cannot be read, the stance is unknown.",
        uses=["read_document"],
        input={"document": name, "statement": statement},
        output=Finding,
        max_turns=5,
        name="reader",
    )
    return {name: await ctx.call(reader)}


@skill(uses=["list_documents", check_document.with_tools])
async def fact_check(ctx: Context, statement: str = STATEMENT) -> Report:
    """Find which documents are for a statement, and which are against it."""
    if not statement.strip():
        raise ValueError(f"The statement is empty. Give one such as {STATEMENT!r}.")
    names: list[str] = await ctx.call(Call("list_documents"))
    results = await ctx.gather(check_document(name, statement) for name in names)
    # One reader's failure costs only its own document. If all fail, the merge raises the first error.
    findings = ctx.merge([result for result in results if result.status == "ok"] or results)
    failures = {name: r.error.message for name, r in zip(names, results, strict=True) if r.status != "ok"}
    return Report(findings, failures)


def build(folder: Path, model: str | None = None) -> Orchestrator:
    tools = document_tools(folder)
    return Orchestrator([fact_check, *tools], model=model or RuleModel(), limits=Limits(max_calls=10_000))


app = build(FOLDER)  # what `orchestrator run` uses


def show(text: str) -> None:
    """Documents and models write some of this text, so it gets no control over the terminal."""
    print("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text), flush=True)


async def main(app: Orchestrator, statement: str) -> int:
    async with app.start(fact_check(statement), goal=f"Check: {statement}") as run:
        result = await watch(run)
    if result.status != "ok":
        return 1  # watch has shown the error
    findings, failures = result.value.findings, result.value.failures
    print()
    for name, finding in findings.items():
        detail = f'"{finding.quote}"' if finding.quote else finding.reason
        show(f"{finding.stance:8} {name}: {' '.join(detail.split())}")
    for name, error in failures.items():
        show(f"{'failed':8} {name}: {' '.join(error.split())}")
    count = Counter(finding.stance for finding in findings.values())
    print(f"\n{count['for']} for, {count['against']} against, {count['unknown']} unknown")
    return 1 if failures else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check a statement against a folder of documents.")
    parser.add_argument("statement", nargs="?", default=STATEMENT)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="UTF-8 text documents, at any depth")
    parser.add_argument("--model", help="a real model, such as anthropic:MODEL")
    parser.add_argument("--otlp", metavar="URL", help="send the trace to this collector")
    options = parser.parse_args()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        if options.otlp:
            setup_telemetry(options.otlp)
        app = build(options.folder, options.model)
    except ValueError as error:
        parser.error(str(error))
    model = options.model or "rule-based, not a language model (see --model)"
    show(f"Statement: {options.statement}\nModel: {model}\n")
    sys.exit(asyncio.run(main(app, options.statement)))
