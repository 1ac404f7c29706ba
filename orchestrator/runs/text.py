"""Values and figures in words, with nothing left in them that a terminal would act on."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from actors.calls.result import Error
from actors.evidence.support import Support
from actors.values.encoding import to_json
from actors.values.masking import MASK, is_secret, masked
from supervisors.events import ClaimMade, Compacted
from supervisors.store import Decision

# Controls other than tabs and line ends, lone surrogates, and the marks that reorder a line.
_ACTIVE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)")
_LONGEST_SECRET = 4096  # read beyond a cut, since a password in a URL is known by what follows it


def inert(text: str) -> str:
    """Escapes are spelled as in JSON, so JSON keeps its meaning."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def visible(text: str) -> str:
    """Whatever would not show, a line break or a zero-width character too, is spelled as in JSON."""
    return (
        text if text.isprintable() else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)
    )


def one_line(text: str, limit: int = 200) -> str:
    """The start of a text, masked, on one line."""
    line = inert(" ".join(masked(text[: limit * 4 + _LONGEST_SECRET])[: limit * 4].split()))
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 3] + "..."


def brief(value: Any, limit: int = 200) -> str:
    if isinstance(value, str) and value.strip():
        return one_line(value, limit)
    try:
        plain = masked(json.loads(to_json(value)))
    except ValueError:  # an integer with more digits than Python will spell out
        return f"<{type(value).__name__}>"
    return one_line(json.dumps(plain, ensure_ascii=False, separators=(",", ":")), limit)


def brief_arguments(arguments: Mapping[str, Any]) -> str:
    pairs = (
        f"{name}={MASK if is_secret(name, item) else brief(item, 60)}" for name, item in arguments.items()
    )
    return one_line(" ".join(pairs))


def stand(made: ClaimMade) -> str:
    """A claim's kind and stance, or a decision's counts. The statement is left out."""
    claim, support = made.claim, made.support
    if support is None:
        return f"{claim.kind} {'for' if claim.supports else 'against'}"
    return f"{claim.kind} ({tally(support)})"


def tally(support: Support) -> str:
    least = "" if support.exact else "at least "
    independent = f"{least}{support.independent:,} independent of {support.supporters:,} for"
    return f"{independent}, {least}{support.opposed:,} against"


def shrinkage(event: Compacted) -> str:
    """What a compaction did. The summary itself is left out."""
    how = "old turns summarised" if event.summary else "old results dropped"
    return f"{event.tokens_before:,} to {event.tokens_after:,} tokens, {how}"


def explanation(error: Error) -> list[str]:
    """An error's message without its heading, which repeats the status and the path."""
    return [one_line(line, 400) for line in error.why.split("\n", 6)[:6] if line.strip()]


def unfinished_answer(error: Error) -> list[str]:
    """What an agent had found at its limit, as lines to follow the refusal."""
    return ["", "Its unfinished answer:", *inert(masked(error.partial)).splitlines()] if error.partial else []


def held_up(run_id: str, why: str) -> str:
    return f"The run {run_id} waits for a worker that can carry it on. One could not: {why}"


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds))


def past_tense(decision: Decision) -> str:
    if decision.arguments:
        return "edited and approved"
    return {"approve": "approved", "cancel": "cancelled"}.get(decision.action, f"{decision.action}ed")


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 60 else f"{seconds // 60:.0f}m{int(seconds % 60):02}s"


def dollars(cost: float | None) -> str:
    if not cost:
        return ""
    return "<$0.0001" if cost < 0.0001 else f"${cost:.4f}" if cost < 1 else f"${cost:,.2f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}" if number else ""
