"""Judging a chat by the rules in the manual. It imports nothing of the product."""

from tests.simulation.chat.oracle import calls, compaction, middleware, turns

CHECKS = {
    "termination": turns.termination,
    "requests": compaction.requests,
    "transcript": turns.transcript,
    "one at a time": turns.one_at_a_time,
    "history": turns.history,
    "news": turns.news,
    "compaction": compaction.compaction,
    "usage": compaction.usage,
    "order": middleware.order,
    "replay": middleware.replay,
    "hiding": middleware.hiding,
    "authority": calls.authority,
    "conditions": calls.conditions,
    "steering": calls.steering,
    "effects": calls.effects,
    "asking": calls.asking,
    "results": calls.results,
    "outcomes": turns.outcomes,
}


def first_fault(story):
    """The name of a check and what it found, or None. Each check relies on those before it."""
    return next(((name, text) for name, check in CHECKS.items() for text in check(story)), None)
