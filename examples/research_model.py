"""A stand-in for a language model, so that research.py runs with no key.

The lead's plan is fixed. All else follows from what the tools return: researchers fetch what their search
found, judges go by the rules of rule_model.py, and the report quotes what the researchers brought back.
"""

import json
import re
from collections.abc import Sequence

from rule_model import judgement, labelled, sentences

from orchestrator import ModelRequest, ToolMessage
from orchestrator.testing import ScriptedModel, Step, call_tool, say

PLAN = [["ferry", "invoices"], ["audit arbitration"]]


def stand_in(plan: Sequence[Sequence[str]] = PLAN) -> ScriptedModel:
    """Each step of `plan` is one turn of the lead, and has a query for each researcher of that turn."""

    def lead(request: ModelRequest) -> Step | list[Step]:
        turn = turn_of(request)
        if turn < len(plan):
            return [call_tool("spawn_agent", goal=f"Look up: {q}", name="researcher") for q in plan[turn]]
        if turn == len(plan):
            return call_tool("verify", statement=request.goal.partition(": ")[2])
        results = results_in(request)
        notes = "\n".join(labelled("INFERENCE", "\n".join(results[:-1]))).splitlines()
        quotes = dict(note.split(" ", 1) for note in notes)
        count = dict(re.findall(r'"(independent|supporters|opposed)":(\d+)', results[-1]))
        summary = "{supporters} pages agree. Independent sources: {independent} for, {opposed} against."
        citations = [{"source": url, "quote": quote} for url, quote in quotes.items()]
        return say({"summary": summary.format_map(count), "citations": citations})

    return ScriptedModel({"lead": lead, "researcher": researcher, "judge": lambda ask: say(judgement(ask))})


def researcher(request: ModelRequest) -> Step | list[Step]:
    if turn_of(request) == 0:
        return call_tool("search", query=request.goal.partition(": ")[2])
    listing, *pages = results_in(request)
    urls = json.loads(listing.partition(": ")[2])
    if urls and not pages:
        return [call_tool("fetch", url=url) for url in urls]
    notes = (
        f"{url} {sentence}"
        for url, page in zip(urls, labelled("FACT", "\n".join(pages)), strict=True)
        for sentence in sentences(page)
        if "cost" in sentence
    )
    return say("\n".join(notes) or "Nothing found.")


def turn_of(request: ModelRequest) -> int:
    return sum(bool(getattr(message, "tool_calls", ())) for message in request.messages)


def results_in(request: ModelRequest) -> list[str]:
    return [message.text for message in request.messages if isinstance(message, ToolMessage)]
