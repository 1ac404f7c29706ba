"""Making a run's `Summary` from its journal, a chunk at a time."""

import re
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from supervisors.journal import entries
from supervisors.store import StoreError, Summary

OWNER = "a2a_owner"  # in a run's origin
# A line starts with its type, and JSON has no line break inside a value. So other lines are never parsed.
_LINES = re.compile(rb'\n(!?\{"type": ?"(?:Began|Spent|Asked)".*)')
_decoder = msgspec.json.Decoder(Summary)


def news_in(*chunks: bytes) -> list[entries.Entry]:
    """The entries that change a summary. A damaged one is skipped here, and reported when the run is read."""
    news: list[entries.Entry] = []
    for chunk in chunks:
        for line in _LINES.findall(b"\n" + chunk):
            with suppress(StoreError):
                news += entries.decode([line])
    return news


def updated(summary: Summary, news: Iterable[entries.Entry]) -> Summary:
    for entry in news:
        match entry:
            case entries.Began(origin=origin) if isinstance(origin.get(OWNER), str):
                summary = replace(summary, owner=origin[OWNER])
            case entries.Asked() if summary.asked is None or entry.time < summary.asked:
                summary = replace(summary, asked=entry.time)
            case entries.Spent():
                summary = _having_spent(summary, entry)
    return summary


def _having_spent(summary: Summary, spent: entries.Spent) -> Summary:
    model, more = spent.model, spent.usage.input + spent.usage.output
    if spent.cost is None:
        return replace(summary, unpriced=summary.unpriced | {model: summary.unpriced.get(model, 0) + more})
    tokens, cost = summary.priced.get(model, (0, 0.0))
    return replace(summary, priced=summary.priced | {model: (tokens + more, cost + spent.cost)})


def summarise(chunks: Iterable[bytes]) -> Summary:
    return updated(Summary(), news_in(*chunks))


def decoded(data: bytes) -> Summary:
    try:
        return _decoder.decode(data)  # far quicker, which counts when all runs are added up
    except ValueError:  # it has a lone surrogate, or is damaged
        summary: Summary = next(entries.decode([data], _decoder))
        return summary
