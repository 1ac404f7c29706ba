"""A lead plans, sends researchers to search and read, has the statement verified, and writes a cited report.

uv run examples/research.py
uv run examples/research.py --model anthropic:claude-sonnet-4-6

The pages are those of research_corpus.py, so nothing is fetched from the network.
"""

import argparse
import asyncio
import re
import sys
from dataclasses import dataclass

from fact_check import show
from research_corpus import PAGES
from research_model import stand_in

from orchestrator import Citation, Context, Limits, MiniAgent, Orchestrator, Support, skill, tool
from orchestrator.live import watch

STATEMENT = "The repair of the Karsholm bridge cost 48 million euros"
INSTRUCTIONS = """\
You lead a team of researchers. Plan two or three lines of inquiry, one of them for contrary evidence, and
spawn a researcher for each, to search and to fetch every page that may matter. Then call verify once, with
the statement word for word. Write a short report that gives the independent count, and cites both sides."""


@dataclass
class Report:
    summary: str
    citations: list[Citation]  # a quotation that is not on its page goes back to the model


@tool(read_only=True, evidence=False)
def search(query: str) -> list[str]:
    """Give the address of each page that has any of these words."""
    wanted = set(re.findall(r"\w+", query.casefold()))
    return [url for url, text in PAGES.items() if wanted.intersection(re.findall(r"\w+", text.casefold()))]


@tool(read_only=True, source="{url}")
def fetch(url: str) -> str:
    """Return the text of a page."""
    if url not in PAGES:
        raise ValueError(f"There is no page at {url}. Use an address that search gave.")
    return PAGES[url]


@skill(uses=[search, fetch])
async def research(ctx: Context, statement: str = STATEMENT) -> tuple[Report, Support]:
    """Find out whether a statement is true, and write a report with citations."""
    lead = MiniAgent(
        f"Find out whether this statement is true: {statement}",
        [search, fetch],
        name="lead",
        instructions=INSTRUCTIONS,
        output=Report,
        can_spawn=True,
    )
    # The count is the runtime's, whatever the lead's summary says.
    return await ctx.call(lead), ctx.support(statement)


def build(model: str | None = None) -> Orchestrator:
    return Orchestrator([research], model=model or stand_in(), limits=Limits(max_tokens=500_000))


app = build()  # what `orchestrator run` uses


async def main(app: Orchestrator) -> int:
    async with app.start(research(), goal="Check what the bridge cost") as run:
        result = await watch(run)
    if result.status != "ok":
        return 1
    report, support = result.value
    show(f"\n{report.summary}\n")
    for number, citation in enumerate(report.citations, 1):
        show(f'[{number}] {citation.source}: "{citation.quote}"')
    show(f"\n{support}")
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Research a statement in a small invented corpus.")
    parser.add_argument("--model", help="a real model, such as anthropic:MODEL")
    options = parser.parse_args()
    try:
        app = build(options.model)
    except ValueError as error:
        parser.error(str(error))
    show(
        f"Statement: {STATEMENT}\nModel: {options.model or 'scripted, not a language model (see --model)'}\n"
    )
    sys.exit(asyncio.run(main(app)))
