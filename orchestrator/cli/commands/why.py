"""`orchestrator why`: the claims, authors and sources behind a statement, or why a call was held.

The text stops at 200 claims or 20 calls. `--json` has all the `decisions`, the run's `support`, its
`claims` (linked by `id` and `depends_on`), `asserted`, `root_sources`, `shortfalls`, and the held or
refused `calls`.
"""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Annotated, Any

import typer

from actors.evidence.claims import Claim, Kind, grounds, place_of
from actors.evidence.counting.count import count
from actors.evidence.support import Support
from actors.evidence.text_matching import statement_key
from orchestrator.cli import held_calls, options
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.output import print_report
from orchestrator.cli.store import Shelf
from orchestrator.runs.journal_events import view_of
from orchestrator.runs.text import counted, moment, one_line, stand, tally
from orchestrator.runs.view import RunView
from supervisors.events import ClaimMade
from supervisors.store import RunInfo

# For the text. --json has everything.
MOST_CLAIMS, MOST_LISTED, DEEPEST = 200, 20, 12
MOST_COMPARED = 2000


def why(
    run: options.RunId,
    statement: Annotated[
        str,
        typer.Argument(
            metavar="[STATEMENT | ID | TOOL | VALUE]",
            help="A statement, or what picks out held or refused calls. Case does not matter.",
            show_default=False,
        ),
    ] = "",
    store: options.StorePath = None,
    as_json: options.AsJson = False,
) -> None:
    """Show who decided or claimed a statement and on which sources, or why a call was held or refused."""
    history, key = Shelf(store).history(run), statement_key(statement)
    view = view_of(history)
    every = view.claims
    made = [each for each in every if each.claim.key == key]
    if not made and (calls := held_calls.held_calls(view, statement.strip())):
        data = {"run_id": history.info.run_id, "calls": held_calls.data_of(view, calls)}
        return print_report(as_json, data, held_calls.lines_of(view, calls))
    if not key and len({each.claim.key for each in every}) == 1:
        made = list(every)
    if not made:
        missed = (
            f"Nobody in this run claimed {statement!r}" if key else "No call of this run was held or refused"
        )
        missed += ", and no held or refused call has it" if held_calls.held_calls(view) else ""
        raise WrongUsage(f"{missed}.{_nearest(key, every)}")
    made.sort(key=lambda each: (each.support is None, place_of(each.claim)))
    print_report(
        as_json, _data(history.info, view, made) if as_json else None, _lines(history.info, view, made)
    )


def _nearest(key: str, every: Sequence[ClaimMade]) -> str:
    decisions_first = sorted(every, key=lambda each: each.support is None)
    known = {(each.claim.key or "")[:200]: each.claim.statement for each in decisions_first}
    near = [other for other in known if key and key in other]
    near = near or get_close_matches(key[:200], list(known)[:MOST_COMPARED])
    if not known:
        return " It holds no claims: they come from ctx.claim and MiniAgent(judges=)."
    listed = "".join(f"\n  {one_line(known[other], 400)}" for other in (near or list(known))[:10])
    return f" {'Did you mean' if near else 'These were claimed'}:{listed}"


def _sources(claims: Sequence[Claim]) -> dict[str, list[Claim]]:
    """The facts beneath these claims, by source."""
    found: dict[str, list[Claim]] = {}
    for claim in sorted(grounds(claims), key=place_of):
        if claim.kind is Kind.FACT and claim.source is not None:
            found.setdefault(claim.source, []).append(claim)
    return found


def _shortfalls(view: RunView, statement: str) -> list[str]:
    """What `ctx.decide` said where it found too little. Its message is the only record of that."""
    errors = (node.failure for node in view.nodes.values())
    quoted = statement_key(repr(statement))
    found = (e.message for e in errors if e and e.status == "insufficient_evidence")
    return [message for message in dict.fromkeys(found) if quoted in statement_key(message)]


def _whole_run(view: RunView, claims: Sequence[Claim]) -> Support:
    stands = [claim for claim in claims if claim.kind is not Kind.DECISION]
    return count(claims[0].statement, claims[0].key or "", stands, view.copies, ())[0]


def _findings(support: Support) -> Iterator[str]:
    for finding in support.findings[:MOST_LISTED]:
        first, *details = str(finding).splitlines()[:MOST_LISTED]
        yield f"  - {one_line(first, 600)}"
        yield from (f"      {one_line(detail, 600)}" for detail in details)


def _data(info: RunInfo, view: RunView, made: Sequence[ClaimMade]) -> dict[str, Any]:
    claims = [each.claim for each in made]
    return {
        "run_id": info.run_id,
        "statement": claims[0].statement,
        "decisions": [
            {"claim": each.claim.id, "author": each.claim.author, "time": each.time, "support": each.support}
            for each in made
            if each.support
        ],
        "support": _whole_run(view, claims),
        "asserted": [claim.id for claim in claims],
        "claims": sorted(grounds(claims), key=place_of),
        "edits": [
            {"call": node.start.id, "edited_from": node.start.arguments, "arguments": node.arguments}
            for call in sorted({claim.call for claim in grounds(claims)})
            if (node := view.nodes.get(call)) and node.edit
        ],
        "root_sources": sorted(_sources(claims)),
        "shortfalls": _shortfalls(view, claims[0].statement),
    }


def _lines(info: RunInfo, view: RunView, made: Sequence[ClaimMade]) -> Iterator[str]:
    claims, decisions = [each.claim for each in made], [each for each in made if each.support]
    yield one_line(claims[0].statement, 1000)
    if info.goal:
        yield f"The run's goal: {one_line(info.goal, 400)}"
    yield ""
    for each in decisions[:MOST_LISTED]:
        assert each.support is not None
        yield f"Decided by {_author(each.claim)} at {moment(each.time)}: {stand(each)}"
        yield from _findings(each.support)
    if not decisions:
        support = _whole_run(view, claims)
        yield f"Nobody decided this. In the whole run: {tally(support)}."
        yield from _findings(support)
    for message in _shortfalls(view, claims[0].statement)[:3]:
        yield from (f"  {one_line(line, 600)}" for line in message.splitlines()[:MOST_LISTED])
    yield ""
    yield from _chains(claims, view)
    sources = _sources(claims)
    yield from ("", "Root sources" if sources else "No source stands behind it.")
    for source, facts in list(sources.items())[:MOST_LISTED]:
        readers = list(dict.fromkeys(map(_author, facts)))
        yield f"  {one_line(source)}  {counted(len(facts), 'fact')}, through {one_line(', '.join(readers))}"
    if len(sources) > MOST_LISTED:
        yield f"  and {len(sources) - MOST_LISTED:,} more, in --json"


def _chains(tops: Sequence[Claim], view: RunView) -> Iterator[str]:
    """Each claim once, under the first that rests on it. Chains can be any length, so nothing recurses."""
    seen: set[Claim] = set()
    waiting, left = [(claim, 0) for claim in reversed(tops)], MOST_CLAIMS
    while waiting and left:
        claim, depth = waiting.pop()
        indent = "   " * (min(depth, DEEPEST) - 1) + "└─ " * bool(depth)
        if claim in seen:
            if depth:
                left -= 1
                yield f"{indent}{claim.kind} {claim.id}, as above"
            continue
        seen.add(claim)
        left -= 1
        head, *details = _described(claim, tops[0].key)
        if (node := view.nodes.get(claim.call)) and node.edit:
            details.append(f"its call was {node.edit_summary}")
        yield indent + head
        yield from (f"{' ' * len(indent)}   {line}" for line in details)
        waiting += ((cited, depth + 1) for cited in reversed(claim.depends_on))
    if rest := sum(claim not in seen for claim in grounds(tops)):
        yield f"… and {counted(rest, 'more claim')}, in --json"


def _described(claim: Claim, key: str | None) -> Iterator[str]:
    if claim.key is None:
        yield f"{claim.kind} {claim.id} from {one_line(claim.source or '')}, through {_author(claim)}"
        return
    model = f" ({one_line(claim.model, 60)})" if claim.model else ""
    yield f"{claim.kind} {claim.id} {'for' if claim.supports else 'against'}, by {_author(claim)}{model}"
    goals = claim.goals
    details = {
        "says": claim.key != key and claim.statement,
        "goal": goals.local != goals.root and goals.local,
        "caller's goal": goals.caller not in (goals.root, goals.local) and goals.caller,
        "quotes": claim.quote,
        "circular": claim.circular and f"{' > '.join(claim.circular)} had asserted it first",
        "presumed by": next(
            (" > ".join(by) or "the run" for said, by in claim.presumed if said == claim.key), ""
        ),
        "ungrounded": claim.flaw or (not claim.depends_on and "It cites nothing."),
    }
    yield from (f"{label}: {one_line(text, 400)}" for label, text in details.items() if text)


def _author(claim: Claim) -> str:
    return one_line(" > ".join(claim.author), 400)
